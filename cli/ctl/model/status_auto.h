// What status and top show of a main limit that is `auto`.
#ifndef CLI_CTL_MODEL_STATUS_AUTO_H
#define CLI_CTL_MODEL_STATUS_AUTO_H

#include "cli/ctl/base/labels.h"
#include "cli/ctl/model/view.h"

bool view_is_auto(const struct view *view, enum direction direction);
struct auto_status view_auto_status(const struct view *view, enum direction direction);

// "auto", or the number.
struct label main_rate_label(const struct view *view, enum direction direction);

// "up delay 3.2 ms, down delay unknown; at least 16 KiB/s, for a delay of 15 ms", or "" if neither
// direction is `auto`.
struct label auto_label(const struct view *view);

// `"auto":{"min":16384,"max":null,"target_delay_us":15000,"delay_us":3200}`, or `"auto":null`.
void auto_add_json(struct text *text, const struct view *view, enum direction direction);

#endif

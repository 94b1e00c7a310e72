// Changes to the bounds of a pool's `auto`.
#ifndef CLI_CTL_EDIT_AUTO_EDIT_H
#define CLI_CTL_EDIT_AUTO_EDIT_H

#include "cli/ctl/base/options.h"
#include "cli/ctl/model/view.h"

#define AUTO_OPTIONS                                                                               \
    (OPTION_BIT(OPTION_AUTO_MIN) | OPTION_BIT(OPTION_AUTO_MAX) | OPTION_BIT(OPTION_AUTO_DELAY))

// All zeros changes nothing.
struct auto_edit {
    uint64_t given; // of AUTO_OPTIONS
    struct auto_bounds bounds;
};

bool auto_edit_parse(struct auto_edit *edit, const struct options *options, struct text *why);

// Whether it suits the pool, and the bounds that it leaves as they are.
bool auto_edit_check(const struct auto_edit *edit, const struct view *view, struct text *why);

void auto_edit_apply(const struct auto_edit *edit, const struct view *view);

#endif

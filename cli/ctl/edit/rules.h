// The commands that take --match, and reset.
#ifndef CLI_CTL_EDIT_RULES_H
#define CLI_CTL_EDIT_RULES_H

#include "cli/ctl/base/options.h"
#include "cli/ctl/model/view.h"

int command_set_match(const struct options *options);
int command_unset(const struct options *options);
int command_offline_match(const struct options *options);
int command_online_match(const struct options *options);
int command_reset(const struct options *options);

// Whether the options of one of those can be read.
bool rules_check(const struct options *options, struct text *why);

// ":5432 latency=5 ms"
struct label rule_label(const struct rule *rule);

// The key "offline_matches".
void rules_add_json_outages(struct text *text, const struct view *view);

#endif

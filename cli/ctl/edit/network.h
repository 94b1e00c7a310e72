// A pool's slow network: changing it and showing it.
#ifndef CLI_CTL_EDIT_NETWORK_H
#define CLI_CTL_EDIT_NETWORK_H

#include "cli/ctl/base/labels.h"
#include "cli/ctl/base/options.h"
#include "cli/ctl/edit/change.h"

#define NETWORK_OPTIONS                                                                            \
    (OPTION_BIT(OPTION_NETWORK) | OPTION_BIT(OPTION_LATENCY) | OPTION_BIT(OPTION_JITTER) |         \
     OPTION_BIT(OPTION_LOSS) | OPTION_BIT(OPTION_FAULT) | OPTION_BIT(OPTION_FAULT_SHARE) |         \
     OPTION_BIT(OPTION_NETWORK_SEED))

int command_offline(const struct options *options);
int command_online(const struct options *options);

// Only a relay can slow a network. False if a member is under none.
bool network_may_turn_on(const struct view *view, struct text *why);

// Checks the options of `set`. A preset's rates go into `change`, for other options to override.
bool network_parse_change(const struct options *options, struct change *change, struct text *why);

// Carries out the whole of `change`, or refuses the whole.
bool network_apply_change(const struct view *view, const struct options *options,
                          const struct change *change, struct text *why);

bool view_has_network(const struct view *view);
struct network network_of(const struct view *view);
struct label network_label(const struct view *view);

// The key "network".
void network_add_json(struct text *text, const struct view *view);

#endif

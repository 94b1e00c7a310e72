// Changes to a pool's slow network.
#ifndef CLI_CTL_EDIT_NETWORK_H
#define CLI_CTL_EDIT_NETWORK_H

#include "cli/ctl/edit/change.h"

// Only a relay can slow a network. False if a member is under none.
bool network_may_turn_on(const struct view *view, struct text *why);

// Checks the options of `set`. A preset's rates go into `change`, for other options to override.
bool network_parse_change(const struct options *options, struct change *change, struct text *why);

// Carries out the whole of `change`, or refuses the whole.
bool network_apply_change(const struct view *view, const struct options *options,
                          const struct change *change, struct text *why);

// For all peers.
bool network_go_offline(const struct view *view, struct text *why);
bool network_go_online(const struct view *view, struct text *why);

#endif

// The job's processes, as bwthrottlectl lists them. They cannot join a pool themselves, so the
// relay keeps a slot for each, with its bytes and its time waited.
#ifndef CLI_RELAY_ROSTER_H
#define CLI_RELAY_ROSTER_H

#include "core/shared/membership.h"

struct guest;

// Whom one socket's traffic is put down to. All zeros is nobody.
struct tab {
    pid_t process;
    struct guest *guest; // NULL if it cannot be listed
    bool is_waiting[DIRECTIONS];
};

// While the slots of `memberships` are still the launcher's, which joined in the command's name.
void roster_name_launcher(const struct memberships *memberships);

// Once they are the relay's, and before the command starts.
void roster_open(const struct memberships *memberships, pid_t command);

// Before the relay leaves its pools.
void roster_close(void);

// Lists a descendant, or renews its name.
void roster_note(pid_t process);

// A process of 0 changes nothing.
void tab_assign(struct tab *tab, pid_t process);

void tab_count(const struct tab *tab, const struct route *route, enum direction direction,
               uint64_t bytes);

// Whenever the flow may have begun or ceased to wait.
void tab_note_flow(struct tab *tab, const struct flow *flow);

void tab_close(struct tab *tab);

#endif

// The processes of the relay's steps, as far as it knows them. They cannot join a pool themselves,
// so the relay keeps a slot for each, from which bwthrottlectl lists its bytes and time waited.
#ifndef CLI_RELAY_JOB_PROCESS_LIST_H
#define CLI_RELAY_JOB_PROCESS_LIST_H

#include "cli/relay/job/step.h"
#include "core/shared/membership.h"

struct guest;

// Whom one socket's traffic is put down to. All zeros is nobody.
struct tab {
    pid_t process;
    struct guest *guest; // NULL if it cannot be listed
    bool is_waiting[DIRECTIONS];
};

// Once the relay has joined its pools.
void roster_open(const struct memberships *memberships);

// Each time that it has joined them, and before it leaves them.
void roster_hide_relay(void);
void roster_close(void);

void roster_admit_leader(const struct step *step);

// The pools need wait no longer for a program that the shim has announced to them.
void roster_note_arrival(void);

// Lists a process of the attended step, or renews its name.
void roster_note(pid_t process);

// It is about to end, and to leave its children to another parent.
void roster_note_exit(pid_t process);

// Calls `visit` with each process, and lists its children if that returns true.
void roster_each(bool (*visit)(pid_t process, void *context), void *context);

// Has the kernel kill the process if the relay dies. Its exit_group would fail from then on, and Go
// goes on running after that.
void roster_tie(pid_t process);

// A process of 0 changes nothing.
void tab_assign(struct tab *tab, pid_t process);

void tab_count(const struct tab *tab, const struct route *route, enum direction direction,
               uint64_t bytes);

// Whenever the flow may have begun or ceased to wait.
void tab_note_flow(struct tab *tab, const struct flow *flow);

void tab_close(struct tab *tab);

#endif

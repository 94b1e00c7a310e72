// The processes of the relay's steps, as far as it knows them. They cannot join a pool themselves,
// so the relay keeps a slot for each, from which bwthrottlectl lists its bytes and time waited.
#ifndef CLI_RELAY_JOB_PROCESS_LIST_H
#define CLI_RELAY_JOB_PROCESS_LIST_H

#include "cli/relay/job/step.h"
#include "core/membership/membership.h"

struct listed;

// Whom one socket's traffic is put down to. All zeros is nobody.
struct attribution {
    pid_t process;
    struct listed *listed; // or NULL
    bool is_waiting[DIRECTIONS];
};

// Once the relay has joined its pools.
void process_list_open(const struct memberships *memberships,
                       void (*on_leader_end)(struct step *step));

// Each time that it has joined them, and before it leaves them.
void process_list_hide_relay(void);
void process_list_close(void);

void process_list_admit_leader(const struct step *step);

// The pools need wait no longer for a program that the shim has announced to them.
void process_list_note_arrival(void);

// Lists a process of the attended step, or renews its name.
void process_list_note(pid_t process);

// It is about to end, and to leave its children to another parent.
void process_list_note_exit(pid_t process);

// Calls `visit` with each process, and lists its children if that returns true.
void process_list_each(bool (*visit)(pid_t process, void *context), void *context);

// Has the kernel kill the process if the relay dies. Its exit_group would fail from then on, and Go
// goes on running after that.
void process_list_tie(pid_t process);

// A process of 0 changes nothing.
void attribution_assign(struct attribution *attribution, pid_t process);

void attribution_count(const struct attribution *attribution, const struct route *route,
                       enum direction direction, uint64_t bytes);

// Whenever the flow may have begun or ceased to wait.
void attribution_note_flow(struct attribution *attribution, const struct flow *flow);

void attribution_close(struct attribution *attribution);

#endif

// What an exec keeps of a process, beside its descriptors and directory.
#ifndef CLI_RELAY_SETID_STATE_H
#define CLI_RELAY_SETID_STATE_H

#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/resource.h>
#include <sys/types.h>

struct process_state {
    sigset_t blocked, ignored;

    // The rest is compared as bytes.
    struct rlimit limits[RLIM_NLIMITS];
    cpu_set_t processors;
    int umask;
    int niceness;
    int io_priority;
    int scheduling_policy, scheduling_priority;
    int personality;
    int secure_bits;
    int refuses_writable_code;
    int has_no_huge_pages;
    int session_keyring;
    char oom_score[16];
    char cgroups[4096];
};

void state_describe(struct process_state *state);

// Takes on all but the signals and the score. False unless the process then is as described.
bool state_take_on(const struct process_state *state);
void state_take_on_signals(const struct process_state *state);

// Takes on the identity in a text from surroundings_of_rights. False unless that then describes
// this process.
bool state_take_on_rights(const char *rights);

#endif

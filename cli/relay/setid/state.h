// What an exec keeps of a process, beside its descriptors and directory.
#ifndef CLI_RELAY_SETID_STATE_H
#define CLI_RELAY_SETID_STATE_H

#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/resource.h>
#include <sys/types.h>

// The part that a process cannot get out of by itself, and that /proc shows.
struct confines {
    struct rlimit limits[RLIM_NLIMITS];
    int niceness;
    int scheduling_policy;
    char oom_score[16];
    char cgroups[4096];
};

struct process_state {
    sigset_t blocked, ignored;

    // The rest is compared as bytes.
    struct confines confines;
    cpu_set_t processors;
    int umask;
    int io_priority;
    int scheduling_priority;
    int personality;
    int secure_bits;
    int refuses_writable_code;
    int has_no_huge_pages;
    int session_keyring;
};

// False if the process will not say.
bool confines_describe(pid_t process, struct confines *confines);

void state_describe(struct process_state *state);

// Takes on all but the signals and the score. False unless the process then is as described.
bool state_take_on(const struct process_state *state);
void state_take_on_signals(const struct process_state *state);

// Takes on the identity in a text from surroundings_of_rights. False unless that then describes
// this process.
bool state_take_on_rights(const char *rights);

#endif

// The engine for programs that bypass libc. The kernel hands their connects and accepts to a relay
// process, which moves the bytes of each TCP connection at the permitted rate.
//
// A job has one relay, which its first relayed step starts as an orphan. Each step installs the
// filter, sends the relay its listener and execs in place: see core/step/entry.h.
//
// Where the relay has to be the command's ancestor, or the launcher has work left, the launcher
// stays as the parent: see parent.h.
#ifndef CLI_RELAY_MAIN_RELAY_H
#define CLI_RELAY_MAIN_RELAY_H

#include "core/membership/membership.h"
#include "core/step/door.h"

struct relay_job {
    const struct settings *settings;
    struct memberships *memberships; // its `program` is best a pointer into the launcher's argv
    char **words;                    // the rest of that argv, which names the command
    struct door door;                // all zeros for a relay that serves no other step
    void *context;

    // In the command's process, with the caller's signal mask and dispositions. It returns only if
    // the command cannot run, with the exit status. The relay charges every pool in `memberships`,
    // so the environment of a relayed command must not lead a shim to any of them.
    int (*execute)(void *context);

    bool launcher_stays;
    // In a launcher that stays, every `tick_ms` while it waits. May be NULL.
    void (*tick)(void *context);
    int tick_ms;
};

// The process is as it was, and may run the command itself.
#define RELAY_NOT_STARTED (-1)

// Why that was last returned, to follow these words.
#define CANNOT_START "cannot start the relay: "
const char *relay_obstacle(void);

// For the rest the log must be set up, and no shim may be active in this process.

// Runs the command under a relay. If it returns, that is with RELAY_NOT_STARTED or the command's
// status as waitpid gives it, and perhaps with every signal blocked.
int relay_run(const struct relay_job *job);

// Whether the steps of a job can keep their processes only if the launcher stays above them.
bool relay_needs_launcher(void);

// As relay_run, but the command is not relayed. The relay waits at the door for its steps.
int relay_run_above(const struct relay_job *job);

// Starts the job's relay, if it has none yet.
void relay_start_ahead(const struct relay_job *job);

#endif

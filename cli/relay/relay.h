// The engine for programs that bypass libc. The kernel hands their connects and accepts to a relay
// process, which moves the bytes of each TCP connection at the permitted rate.
//
//     launcher            stands in for the command, and ends once the command's data is delivered
//       relay             in a session of its own; stays until the last descendant has ended
//         command         in the launcher's process group, with its terminal and descriptors
#ifndef CLI_RELAY_RELAY_H
#define CLI_RELAY_RELAY_H

#include <sys/types.h>

#include "core/shared/membership.h"
#include "core/throttle/throttle.h"

struct relay_job {
    const struct settings *settings;
    const char *program; // for messages and the STATS line; best a pointer into the launcher's argv
    const struct memberships *memberships;
    bool is_optional; // if the relay cannot start, that is no error
    void *context;

    // In the relay, before the command starts. The throttle is initialised and has no pool yet.
    // Mappings are inherited, but no descriptor except stderr. On failure it has said why.
    bool (*join)(struct throttle *throttle, void *context);
    // In the relay, as it ends. May be NULL.
    void (*leave)(void *context);

    // In the command's process, with the caller's signal mask and dispositions. It returns only if
    // the command cannot run, with the exit status. The relay charges every pool that `join`
    // added, so the environment must not lead a shim to any of them.
    int (*execute)(void *context);

    // In the launcher, every `tick_ms` while it waits. May be NULL.
    void (*tick)(void *context);
    int tick_ms;
};

// For an optional job. The process is as it was, and may run the command itself.
#define RELAY_NOT_STARTED (-1)

// Returns the command's status as waitpid gives it, or that of exit(125) after saying why the relay
// could not start or has died. The log must be set up, and no shim may be active in this process.
// It returns with every signal blocked.
int relay_run(const struct relay_job *job);

#endif

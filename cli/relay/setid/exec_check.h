// Looks at the file that an exec names, in a thread of its own. The file may be on a FUSE mount
// whose server needs the relay to go on.
#ifndef CLI_RELAY_SETID_EXEC_CHECK_H
#define CLI_RELAY_SETID_EXEC_CHECK_H

#include "cli/relay/trap/notification.h"
#include "core/exec/program.h"

struct privileged_exec {
    struct notification notification;
    struct program program;
    char path[PATH_MAX]; // absolute, or from the caller's directory
};

// An exec of any other program just proceeds. For one with privileges, the relay's own thread calls
// `found`, which must answer and free it. Returns what the call's handler is to return.
int exec_check_begin(const struct notification *notification,
                     void (*found)(struct privileged_exec *exec));

// The argument that is the path.
static inline unsigned exec_path_index(const struct notification *notification)
{
    return notification->kind == CALL_EXECVEAT;
}

#endif

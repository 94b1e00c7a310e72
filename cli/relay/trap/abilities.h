// Which of the calls that the relay uses are allowed here. A sandbox may answer one by killing, so
// under any seccomp filter a child tries them first.
#ifndef CLI_RELAY_TRAP_ABILITIES_H
#define CLI_RELAY_TRAP_ABILITIES_H

#include <stdbool.h>

#define NEEDS_NEWER_KERNEL "it needs Linux 5.14 or later"
#define NEEDS_PROC "/proc is not mounted for this process namespace"

struct abilities {
    bool may_trace;
    bool may_copy_fds;  // by pidfd_getfd, which containers refuse
    int listener_error; // why a filter cannot have a listener, or 0
};

// Holds once abilities_probe has run, in the children of that process too.
extern struct abilities abilities;

// NULL, or why there can be no relay here. An outer relay is no such reason: see `listener_error`.
const char *abilities_probe(void);

// Why seccomp has failed with this error, and why the relay cannot open a process's memory.
const char *abilities_explain_listener(int error);
const char *abilities_explain_reach(void);

// Whether Yama lets this process inspect its descendants only.
bool abilities_need_ancestor(void);

#endif

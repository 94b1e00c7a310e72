// Whether starting a program outside the filter could be a way out of a sandbox.
//
// /proc shows a thread's users, capabilities, filters, namespaces, root and security label. It does
// not show Landlock, or that a thread has asked for no_new_privs itself, since ours hides that. So
// the filter stops those calls, and the relay marks the process: it lowers the hard limit on file
// locks, which Linux no longer uses, which children inherit, and which no ordinary user can raise.
#ifndef CLI_RELAY_SETID_CONFINEMENT_H
#define CLI_RELAY_SETID_CONFINEMENT_H

#include <stdbool.h>
#include <sys/types.h>

#include "cli/sys/surroundings.h"

enum confinement {
    CONFINED_AS_RELAY,
    CONFINED_BY_CHOICE, // the kernel would give it no privileges either
    CONFINED_OTHERWISE, // or it will not say
};

// Before the thread's call goes on.
void confinement_mark(pid_t thread);
bool confinement_is_marked(pid_t thread);

// `rights` gets those of the thread. The answer counts only if the thread's call is still waiting
// afterwards.
enum confinement confinement_of(pid_t thread, char rights[SURROUNDINGS_SIZE]);

#endif

// What the restart library does, for a program that does not load it: a static one, or one in a
// container. A signal can withdraw a call that waits for the relay, and a shell gets SIGCHLD just
// as it ends after `kill $!`. glibc then gives EINTR from exec, and a recent one crashes in exit.
//
// So as such a program starts, the relay changes the few instructions in its memory that look at
// the result of those calls. They then repeat a call that gives EINTR, and treat any other result
// as before. It knows those of glibc on x86-64.
#ifndef CLI_RELAY_TRAP_LIBC_PATCH_H
#define CLI_RELAY_TRAP_LIBC_PATCH_H

#include "cli/relay/trap/notification.h"

// Handles set_tid_address. By then the libraries are mapped, and no signal has a handler yet.
int libc_patch_serve(const struct notification *notification);

#endif

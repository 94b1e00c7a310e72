// What the restart library does for other programs, done for those that are linked statically with
// glibc on x86-64. A signal can withdraw a call that waits for the relay, and a shell gets SIGCHLD
// just as it ends after `kill $!`. glibc then gives EINTR from exec, and a recent one crashes in
// exit.
//
// So as such a program starts, the relay changes the few instructions in its memory that look at
// the result of those calls. They then repeat a call that gives EINTR, and treat any other result
// as before.
#ifndef CLI_RELAY_TRAP_STATIC_RESTART_H
#define CLI_RELAY_TRAP_STATIC_RESTART_H

#include "cli/relay/trap/notification.h"

// Handles set_tid_address, which libc calls before the program can have a signal handler.
int static_restart_serve(const struct notification *notification);

#endif

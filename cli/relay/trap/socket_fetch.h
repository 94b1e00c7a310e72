// Gets a socket without pidfd_getfd. Containers refuse that call, and before Linux 6.9 it reaches
// no process whose main thread has exited. The calling thread is made to send its socket to the
// relay itself, and then to call again.
#ifndef CLI_RELAY_TRAP_SOCKET_FETCH_H
#define CLI_RELAY_TRAP_SOCKET_FETCH_H

#include "cli/relay/trap/notification.h"

// The socket in argument 0, if the thread has just sent it; or -1. A call that had been blocked
// gets its deadline back.
int socket_fetch_collect(struct notification *notification);

// Returns -ESRCH if the call has been withdrawn for this, and will come again. Otherwise it is what
// the call's handler is to return.
int socket_fetch_begin(const struct notification *notification);

#endif

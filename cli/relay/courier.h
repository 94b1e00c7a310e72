// Before Linux 6.9, pidfd_getfd reaches a process only through its main thread. Once that has
// exited, the calling thread is made to send its socket to the relay itself, and then to call
// again.
#ifndef CLI_RELAY_COURIER_H
#define CLI_RELAY_COURIER_H

#include "cli/relay/notification.h"

// The socket in argument 0, if the thread has just sent it; or -1.
int courier_collect(const struct notification *notification);

// True if the call has been withdrawn for this, and will come again.
bool courier_send_for(const struct notification *notification);

#endif

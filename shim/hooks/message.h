// One msghdr through the shared path. sendmsg, recvmsg and their batch forms all come here.
#ifndef SHIM_HOOKS_MESSAGE_H
#define SHIM_HOOKS_MESSAGE_H

#include "shim/transfer/transfer.h"

struct message_call {
    struct transfer transfer;
    // Makes the real call on `message`, which is the program's or a piece of it.
    ssize_t (*real)(const struct message_call *call, struct msghdr *message, int flags);
    void *context;
    size_t control_room; // as the program gave it
};

// The caller has set `real`, `context` and the transfer's fd, direction and flags.
ssize_t message_run(struct message_call *call, struct msghdr *message);

// After a message has passed outside the limiter. One that was received resets the entries of the
// descriptors that it brought, and one that was sent may have given a socket away.
void message_note_descriptors(struct msghdr *message, enum direction direction);

#endif

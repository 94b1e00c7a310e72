// What the launcher, the relay and the command tell each other, over Unix sockets.
#ifndef CLI_SYS_CHANNEL_H
#define CLI_SYS_CHANNEL_H

#include "core/os/message.h"

enum note_kind {
    NOTE_STARTED,         // to the launcher, with the command's process id
    NOTE_EXITED,          // to the launcher, with the command's status
    NOTE_RELEASED,        // to the launcher, with its status: it may end, but the relay stays
    NOTE_FINISHED,        // the same, and the relay ends too
    NOTE_STOPPED,         // to the launcher, with the signal that stopped the command
    NOTE_CONTINUED,       // to the launcher
    NOTE_DIE_WITH_PARENT, // to the launcher, with the signal that the command wants then
    NOTE_PROXY,           // to the launcher, before a runner's order with a proxy's channel
    NOTE_DESCRIPTOR,      // from a proxy, with its number
    NOTE_REQUEST,         // from a proxy
    NOTE_GO,              // from the launcher once it is ready, and then to the command
    NOTE_REFUSED,         // to the launcher, before a struct reply that says why
    NOTE_FORKED,          // to the launcher, with the id of the process that may become the command
};

struct note {
    enum note_kind kind;
    int value;
};

// Neither end takes the place of a standard descriptor that is closed.
bool channel_open(int ends[2]);

void channel_send(int end, enum note_kind kind, int value);

// Waits for a note. False once the other end is closed.
bool channel_receive(int end, struct note *note);

// The same with a descriptor, which arrives as close-on-exec, or as -1. Sending waits for room.
bool channel_send_fd(int end, enum note_kind kind, int value, int fd);
bool channel_receive_fd(int end, struct note *note, int *fd);

#endif

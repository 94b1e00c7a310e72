// A system call that waits for the relay, and the ways into the thread that made it.
//
// The thread may be killed at any moment, and its number reused. So whatever is opened by number
// counts only if the call is still waiting afterwards, and each argument is read once.
#ifndef CLI_RELAY_NOTIFICATION_H
#define CLI_RELAY_NOTIFICATION_H

#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/types.h>

#include "cli/relay/filter.h"
#include "cli/relay/sockets.h"

// A handler returns the call's result, a negated errno, or one of these.
enum {
    CALL_PROCEEDS = -5000, // the kernel carries it out as usual
    CALL_IS_PARKED,        // it is answered later
    CALL_IS_HIDDEN,        // the relay may not inspect the thread
};

struct call {
    uint64_t id;
    pid_t thread;
    enum call_kind kind;
    bool narrow;
    uint64_t argument[6];
    int socket;          // the relay's copy of argument 0, or -1
    uint64_t cookie;     // of that socket, once it has been opened
    int memory;          // the thread's, or -1
    int64_t deadline_ns; // 0 until it is first parked
};

// Takes over the filter's descriptor.
bool calls_open(int listener);
int calls_listener(void);

// False if the call was withdrawn before it could be received.
bool calls_receive(struct seccomp_notif *notification);

// 0, or a negated errno if the arguments could not be read. The call must be answered either way.
int call_begin(struct call *call, const struct seccomp_notif *notification);

bool call_is_waiting(const struct call *call);

// These return 0, a negated errno or CALL_IS_HIDDEN.
int call_open_socket(struct call *call);
int call_read(struct call *call, uint64_t pointer, void *data, size_t size);
int call_write(struct call *call, uint64_t pointer, const void *data, size_t size);
int call_read_address(struct call *call, uint64_t pointer, int size, union address *address);

// As accept and getsockname do: cut to the room in the buffer, with the full size stored.
int call_write_address(struct call *call, uint64_t pointer, uint64_t size_pointer,
                       const union address *address);

// Gives the thread a copy of `fd`. Returns its number there, or a negated errno.
int call_give_fd(const struct call *call, int fd, bool close_on_exec);

// Lets go of the socket and the memory.
void call_release(struct call *call);

// Releases the call first, so that the program's next close is the socket's last.
void call_answer(struct call *call, int result);

#endif

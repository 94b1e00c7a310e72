// A system call that waits for the relay, and the ways into the thread that made it.
//
// A signal may withdraw the call at any moment, after which the kernel restarts it or fails it with
// EINTR. So a handler does nothing that a second try would not make good. The thread may also be
// killed, and its number reused: what is read by number counts only if the call still waits
// afterwards, and each argument is read once.
#ifndef CLI_RELAY_TRAP_NOTIFICATION_H
#define CLI_RELAY_TRAP_NOTIFICATION_H

#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/types.h>

#include "cli/relay/trap/calls.h"
#include "cli/sys/sockets.h"

// A handler returns the call's result, a negated errno, or one of these.
enum {
    CALL_PROCEEDS = -5000, // the kernel carries it out as usual
    CALL_IS_BLOCKED,       // it is answered later
    CALL_IS_ANSWERED,      // by notification_answer_with_fd
    CALL_IS_HIDDEN,        // the relay may not inspect the thread
};

struct notification {
    int listener; // it may have been closed: no other listener knows the id
    uint64_t id;
    uint32_t step;
    pid_t thread;
    enum call_kind kind;
    const struct abi *abi;
    uint64_t argument[6];
    int socket;                          // the relay's copy of argument 0, or -1
    uint64_t cookie;                     // of that socket, once it has been opened
    int64_t deadline_ns;                 // 0 until it is first blocked
    void (*if_unheard)(uint64_t cookie); // called if the answer comes too late; may be NULL
    struct seccomp_notif raw;
};

// Whether the kernel's messages are of a size that the relay can take. Sets errno.
bool notifications_fit(void);

// Before the first call is received from a filter's listener.
void notifications_open(int listener);

// False if the call was withdrawn before it could be received.
bool notifications_receive(int listener, struct seccomp_notif *raw);

// 0, or a negated errno if the arguments could not be read. The call must be answered either way.
int notification_begin(struct notification *notification, int listener,
                       const struct seccomp_notif *raw);

bool notification_is_waiting(const struct notification *notification);

// These return 0, a negated errno or CALL_IS_HIDDEN.
int notification_open_socket(struct notification *notification);
int notification_read(struct notification *notification, uint64_t pointer, void *data, size_t size);
int notification_read_address(struct notification *notification, uint64_t pointer, int size,
                              union address *address);

// As getsockopt does: `size` bytes go to `pointer`, and `full_size` to `size_pointer`. Nothing is
// written once the thread has left the call.
int notification_write(struct notification *notification, uint64_t pointer, const void *data,
                       size_t size, uint64_t size_pointer, socklen_t full_size);

// As accept and getsockname do: cut to the room in the buffer, with the full size stored.
int notification_write_address(struct notification *notification, uint64_t pointer,
                               uint64_t size_pointer, const union address *address);

// Gives the thread a copy of `fd` and returns its number from the call, both or neither. Returns
// that number, or a negated errno with which the call is still to be answered.
int notification_answer_with_fd(const struct notification *notification, int fd,
                                bool close_on_exec);

// Likewise, but the copy gets `number`, in place of whatever has it. With -1 it gets the lowest.
int notification_answer_with_fd_at(const struct notification *notification, int fd, int number,
                                   bool close_on_exec);

// Gives the thread a copy of `fd`, which stays if the call is withdrawn. Returns as above.
int notification_add_fd(const struct notification *notification, int fd);

// Likewise, in place of whatever has `number`.
int notification_replace_fd(const struct notification *notification, int fd, int number,
                            bool close_on_exec);

// Lets go of the socket.
void notification_release(struct notification *notification);

// Releases the call first, so that the program's next close is the socket's last.
void notification_answer(struct notification *notification, int result);

#endif

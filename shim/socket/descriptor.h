// What each descriptor number stands for.
//
// An entry is a cache. One that is missing is learnt from the kernel at first use, so a socket is
// limited however it arrived. Every call that can produce a socket resets its number's entry, so a
// stale "free" hides none. A stale socket is caught by descriptor_verify, which comes before
// anything that a program could notice.
#ifndef SHIM_SOCKET_DESCRIPTOR_H
#define SHIM_SOCKET_DESCRIPTOR_H

#include "core/throttle/throttle.h"
#include "shim/socket/sock.h"
#include "shim/state/descriptor_table.h"

// None of these changes errno.

struct sock *descriptor_classify(int fd);

// NULL unless it is a limited socket.
static inline struct sock *descriptor_socket(int fd)
{
    uintptr_t entry = descriptor_entry(fd);
    return LIKELY(entry != ENTRY_UNKNOWN) ? entry_sock(entry) : descriptor_classify(fd);
}

// For a call that only sockets have, which shows that an ENTRY_FILE is out of date.
struct sock *descriptor_expect_socket(int fd);

// Asks the kernel whether `fd` still is `sock`, and corrects the entry if not.
bool descriptor_verify(int fd, const struct sock *sock);

// The same for a call that found `sock` earlier, when it had this inode.
enum descriptor_state {
    DESCRIPTOR_SAME,
    DESCRIPTOR_STALE,  // the entry was wrong
    DESCRIPTOR_CLOSED, // another thread has closed it since
};
enum descriptor_state descriptor_check(int fd, const struct sock *sock, uint32_t known_inode);

// A new descriptor: an IPv4 or IPv6 socket with these sock_flags, something free, a copy of
// another, or one from another process.
struct sock *descriptor_adopt(int fd, uint32_t flags);
void descriptor_set_free(int fd);
void descriptor_copy(int from, int to);
void descriptor_received(int fd);

// Just before the number is closed or overwritten, while its epoll registrations can be restored.
void descriptor_closing(int fd);
void descriptors_closing(unsigned first, unsigned last);

void descriptors_renew_routes(void);

// Before tokens are sought for a socket: turns timetables over, and takes in a socket limit that
// has been turned on. Either may give the socket another chain.
static inline void descriptor_tick(const struct sock *sock)
{
    throttle_tick(sock_route(sock)->throttle);
    if (route_is_stale(sock_route(sock)))
        descriptors_renew_routes();
}

// The number may stand for something else by now.
void descriptor_forget(int fd);

// What the layers above keep by descriptor number: epoll sets and their watches.
struct descriptor_listener {
    bool (*concerns)(int fd);
    // Locked. If the number is `still_open`, it is about to be closed.
    void (*dropped)(int fd, bool still_open);
    void (*copied)(int from, int to);
};

// NULL until the program has an epoll set.
extern HIDDEN const struct descriptor_listener *_Atomic descriptor_listener;

// Locked. Descriptor 0, 1 or 2 has become a limited socket. The layer above sets it by defining it,
// because hooks run before any constructor.
extern HIDDEN void (*descriptor_on_standard_socket)(void);

#endif

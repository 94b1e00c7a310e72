// What each descriptor number stands for.
//
// An entry is a cache. One that is missing is learnt from the kernel at first use, so a socket is
// limited however it arrived. Every call that can produce a socket resets its number's entry, so a
// stale "free" hides none. A stale socket is caught by descriptor_verify, which comes before
// anything that a program could notice.
#ifndef SHIM_SOCKET_DESCRIPTOR_H
#define SHIM_SOCKET_DESCRIPTOR_H

#include "shim/socket/sock.h"
#include "shim/sys/fdmap.h"

// Any other entry points to a struct sock.
enum {
    ENTRY_UNKNOWN = 0,
    ENTRY_FREE = 1, // never limited
    ENTRY_FILE = 3, // free because it was no socket
};

extern HIDDEN struct fdmap descriptors;

extern HIDDEN fdmap_leaf first_descriptors;

// One load. A number that is too high for that reads as unknown.
static inline uintptr_t descriptor_entry(int fd)
{
    if (!LIKELY((unsigned)fd < FDMAP_LEAF_SIZE))
        return ENTRY_UNKNOWN;
    return atomic_load_explicit(&first_descriptors[(unsigned)fd], memory_order_acquire);
}

static inline struct sock *entry_sock(uintptr_t entry)
{
    return entry & ENTRY_FREE ? NULL : (struct sock *)entry;
}

// True only if that is already known.
static inline bool descriptor_is_free(int fd)
{
    return (descriptor_entry(fd) & ENTRY_FREE) != 0;
}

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

// A new descriptor: an IPv4 or IPv6 socket with these sock_flags, something free, a copy of
// another, or one from another process.
struct sock *descriptor_adopt(int fd, uint32_t flags);
void descriptor_set_free(int fd);
void descriptor_copy(int from, int to);
void descriptor_received(int fd);

// Just before the number is closed or overwritten, while its epoll registrations can be restored.
void descriptor_closing(int fd);
void descriptors_closing(unsigned first, unsigned last);

// The number may stand for something else by now.
void descriptor_forget(int fd);

void descriptors_drop_all(void);

#endif

// Bytes that pass no hook, by a route that could not be foreseen. As a TCP socket is closed, the
// kernel's counts are held against the hooks' own. What is missing goes to the quota and the
// totals, and gets one line.
//
// That is known only for a socket that no other process has had.
#ifndef SHIM_SOCKET_BYPASS_H
#define SHIM_SOCKET_BYPASS_H

#include <sys/types.h>

#include "shim/socket/sock.h"

// This process has just made the socket. It may be NULL.
void bypass_watch(struct sock *sock);

// Another process may get any socket that exists now. Safe in a vfork child.
void bypass_note_sharing(void);

// Around each call. The process may end while one is halfway, so a send, and any call that is made
// in pieces, counts all that it may move from its start. That is `ahead`, which otherwise is 0.
static inline uint32_t bypass_before(struct sock *sock, enum direction direction, size_t ahead)
{
    if (ahead == 0)
        return 0;
    ADD_RELAXED(&sock->hooked_bytes[direction], ahead);
    return LOAD_RELAXED(&sock->inode);
}

// `inode` is what that returned. After a close meanwhile, `sock` may be another socket's.
static inline void bypass_after(struct sock *sock, enum direction direction, size_t ahead,
                                uint32_t inode, ssize_t result)
{
    uint64_t rest = (uint64_t)max_i64(result, 0) - ahead;
    if (rest != 0 && (ahead == 0 || LOAD_RELAXED(&sock->inode) == inode))
        ADD_RELAXED(&sock->hooked_bytes[direction], rest);
}

// Before `fd` is closed, or the process ends. Keeps errno.
void bypass_check(struct sock *sock, int fd);

#endif

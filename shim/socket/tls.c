#include "shim/socket/tls.h"

#include <string.h>

#include "shim/sys/inspect.h"
#include "shim/sys/vector.h"

#define APPLICATION_DATA 23
#define RECORD_MAX_BYTES 16384

bool tls_is_attached(int fd)
{
    char name[16] = "";
    socklen_t length = sizeof(name);
    return KERNEL(SYS_getsockopt, fd, IPPROTO_TCP, TCP_ULP, name, &length) == 0 &&
           memcmp(name, "tls", sizeof("tls")) == 0;
}

// musl's CMSG_NXTHDR compares signed with unsigned.
#pragma GCC diagnostic ignored "-Wsign-compare"

bool tls_is_control_record(struct msghdr *message)
{
    if (!may_read(message->msg_control))
        return false;
    for (struct cmsghdr *part = CMSG_FIRSTHDR(message); part; part = CMSG_NXTHDR(message, part)) {
        const char *end = (const char *)message->msg_control + message->msg_controllen;
        if (part->cmsg_level == SOL_TLS && part->cmsg_type == TLS_SET_RECORD_TYPE)
            return (const char *)CMSG_DATA(part) < end && *CMSG_DATA(part) != APPLICATION_DATA;
    }
    return false;
}

// Given room for more than any record, a receive that begins with one that is not data gets all of
// it and comes short, since the kernel stops there. What a peek has decrypted is taken at once,
// because later pieces could not count it.
uint64_t tls_least_receive(const struct sock *sock, int fd)
{
    if (!sock_is(sock, RECEIVES_TLS))
        return 0;
    int64_t peeked = LOAD_RELAXED(&sock->peeked);
    int64_t decrypted = peeked > 0 ? peeked - kernel_unread_bytes(fd) : 0;
    return (uint64_t)max_i64(RECORD_MAX_BYTES + 1, decrypted);
}

bool tls_is_at_its_last_records(const struct sock *sock, int fd)
{
    return sock_is(sock, RECEIVES_TLS) && kernel_is_drained(fd);
}

bool tls_has_data(const struct sock *sock, int fd)
{
    char byte;
    return sock_is(sock, RECEIVES_TLS) &&
           KERNEL(SYS_recvfrom, fd, &byte, 1, MSG_PEEK | MSG_DONTWAIT) > 0;
}

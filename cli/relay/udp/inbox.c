#include "cli/relay/udp/inbox.h"

#include <errno.h>
#include <limits.h>

#include "cli/sys/sockets.h"
#include "core/base/base.h"

#define NO_OFFSET (-1)

// No queue is as long, so an offset from here up is a counter, this relay's or a nested one's.
#define COUNTER_LEAST (1 << 30)
#define COUNTER_RENEWED_BELOW (COUNTER_LEAST + COUNTER_LEAST / 2)

static int offset_of(int socket)
{
    return socket_get(socket, SOL_SOCKET, SO_PEEK_OFF);
}

static bool set_offset(int socket, int offset)
{
    return socket_set(socket, SOL_SOCKET, SO_PEEK_OFF, offset);
}

// With MSG_TRUNC, each peek gives a datagram's whole size and moves the offset past it.
static int peek(int socket, unsigned most, bool needs_peer, struct batch *batch)
{
    static struct mmsghdr messages[BATCH_MAX];
    static union address senders[BATCH_MAX];
    for (unsigned i = 0; i < most; i++)
        messages[i].msg_hdr =
            (struct msghdr){.msg_name = &senders[i], .msg_namelen = sizeof *senders};
    int count = recvmmsg(socket, messages, most, MSG_PEEK | MSG_TRUNC | MSG_DONTWAIT, NULL);
    for (int i = 0; i < count; i++) {
        struct endpoint peer = {0};
        if (needs_peer)
            endpoint_from_sockaddr(&peer, &senders[i].any, sizeof *senders, TRANSPORT_UDP);
        batch_add(batch, &peer, messages[i].msg_len);
    }
    return count < 0 && errno != EAGAIN ? errno : 0;
}

int inbox_look(int socket, unsigned most, bool needs_peer, struct batch *batch)
{
    batch_clear(batch);
    if (most == 1 && !needs_peer) {
        batch_add(batch, &(struct endpoint){0}, socket_unread_bytes(socket));
        return 0;
    }
    int offset = offset_of(socket);
    bool moves = most > 1 || offset != NO_OFFSET;
    if (moves)
        set_offset(socket, most > 1 ? 0 : NO_OFFSET);
    int error = peek(socket, (unsigned)min_u64(most, BATCH_MAX), needs_peer, batch);
    if (moves)
        set_offset(socket, offset);
    return error;
}

static int renew(int socket, int offset)
{
    return offset >= COUNTER_RENEWED_BELOW ? offset : set_offset(socket, INT_MAX) ? INT_MAX : 0;
}

int inbox_start_counting(int socket)
{
    int offset = offset_of(socket);
    return offset < 0 || offset >= COUNTER_LEAST ? renew(socket, offset) : 0;
}

uint64_t inbox_count(int socket, int *reading)
{
    int offset = offset_of(socket);
    bool goes_on = offset >= COUNTER_LEAST;
    uint64_t bytes = goes_on ? (uint64_t)max_i64(*reading - offset, 0) : 0;
    *reading = goes_on ? renew(socket, offset) : 0;
    return bytes;
}

void inbox_stop_counting(int socket)
{
    if (offset_of(socket) >= COUNTER_LEAST)
        set_offset(socket, NO_OFFSET);
}

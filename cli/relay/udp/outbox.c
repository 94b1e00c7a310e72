#include "cli/relay/udp/outbox.h"

#include <errno.h>

#include "core/base/base.h"

// Also for all the segments of one send with UDP_SEGMENT.
#define PAYLOAD_MAX_V4 65507
#define PAYLOAD_MAX_V6 65527

// Each field of a message's header, and of an iovec, takes up one of the caller's words.
enum {
    HEADER_NAME,
    HEADER_NAME_SIZE,
    HEADER_PARTS,
    HEADER_PART_COUNT,
    HEADER_WORDS_READ,
    BATCH_HEADER_WORDS = 8,
};

struct reading {
    struct notification *notification;
    bool is_ipv6;
    bool needs_peer;
    struct batch *batch;
};

static size_t word_size(const struct notification *notification)
{
    return notification->narrow ? sizeof(uint32_t) : sizeof(uint64_t);
}

static int read_words(struct notification *notification, uint64_t pointer, uint64_t *words,
                      size_t count)
{
    int result = notification_read(notification, pointer, words, count * word_size(notification));
    for (size_t i = count; result == 0 && notification->narrow && i-- > 0;) {
        uint32_t word;
        memcpy(&word, (char *)words + i * sizeof word, sizeof word);
        words[i] = word;
    }
    return result;
}

// An IPv4 socket takes AF_UNSPEC for its own family, and an IPv6 socket for no address.
static int read_peer(const struct reading *reading, uint64_t name, int size, struct endpoint *peer)
{
    union address address = {0};
    if (name != 0 && size != 0) {
        int result = notification_read_address(reading->notification, name,
                                               (int)min_i64(size, sizeof address), &address);
        if (result != 0)
            return result;
        if (address.any.sa_family == AF_UNSPEC && !reading->is_ipv6)
            address.any.sa_family = AF_INET;
    }
    if (address.any.sa_family == AF_UNSPEC)
        socket_peer_address(reading->notification->socket, &address);
    endpoint_from_sockaddr(peer, &address.any, sizeof address, TRANSPORT_UDP);
    return 0;
}

static int add(const struct reading *reading, uint64_t bytes, uint64_t name, int name_size)
{
    struct endpoint peer = {0};
    if (bytes > (reading->is_ipv6 ? PAYLOAD_MAX_V6 : PAYLOAD_MAX_V4))
        return -EMSGSIZE;
    int result = reading->needs_peer ? read_peer(reading, name, name_size, &peer) : 0;
    if (result == 0)
        batch_add(reading->batch, &peer, bytes);
    return result;
}

static int add_parts(const struct reading *reading, uint64_t parts, uint64_t count, uint64_t name,
                     int name_size)
{
    static uint64_t words[2 * BATCH_MAX];
    uint64_t bytes = 0;
    int result =
        count > BATCH_MAX ? -EMSGSIZE : read_words(reading->notification, parts, words, 2 * count);
    if (result != 0)
        return result;
    for (uint64_t i = 0; i < count; i++)
        bytes += min_u64(words[2 * i + 1], UINT32_MAX);
    return add(reading, bytes, name, name_size);
}

static int add_messages(const struct reading *reading, uint64_t headers, uint64_t count)
{
    size_t stride = BATCH_HEADER_WORDS * word_size(reading->notification);
    int result = 0;
    for (uint64_t i = 0; i < count && result == 0; i++) {
        uint64_t header[HEADER_WORDS_READ];
        result = read_words(reading->notification, headers + i * stride, header, COUNT_OF(header));
        if (result == 0)
            result = add_parts(reading, header[HEADER_PARTS], header[HEADER_PART_COUNT],
                               header[HEADER_NAME], (int)header[HEADER_NAME_SIZE]);
    }
    return result;
}

static int add_call(const struct reading *reading)
{
    const uint64_t *argument = reading->notification->argument;
    switch (reading->notification->kind) {
    case CALL_SENDTO:
        return add(reading, argument[2], argument[4], (int)argument[5]);
    case CALL_WRITEV:
        return add_parts(reading, argument[1], (uint32_t)argument[2], 0, 0);
    case CALL_SENDMSG:
        return add_messages(reading, argument[1], 1);
    case CALL_SENDMMSG:
        return add_messages(reading, argument[1], min_u64((uint32_t)argument[2], BATCH_MAX));
    default:
        return add(reading, argument[2], 0, 0);
    }
}

int outbox_read(struct notification *notification, bool is_ipv6, bool needs_peer,
                struct batch *batch)
{
    batch_clear(batch);
    int result = add_call(&(struct reading){notification, is_ipv6, needs_peer, batch});
    return result == -ESRCH || result == CALL_IS_HIDDEN ? result : 0;
}

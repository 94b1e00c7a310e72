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
    HEADER_CONTROL,
    HEADER_CONTROL_SIZE,
    HEADER_WORDS_READ,
    BATCH_HEADER_SIZE_SENT = 7,
    BATCH_HEADER_WORDS,
};

// Where the message at hand is in the caller's memory, whichever call sends it.
static struct {
    uint64_t header[HEADER_WORDS_READ];
    uint64_t parts[2 * BATCH_MAX]; // a pointer and a size for each
    uint64_t bytes;
} outline;

static size_t word_size(const struct notification *notification)
{
    return notification->abi->narrow ? sizeof(uint32_t) : sizeof(uint64_t);
}

static int read_words(struct notification *notification, uint64_t pointer, uint64_t *words,
                      size_t count)
{
    int result = notification_read(notification, pointer, words, count * word_size(notification));
    for (size_t i = count; result == 0 && notification->abi->narrow && i-- > 0;) {
        uint32_t word;
        memcpy(&word, (char *)words + i * sizeof word, sizeof word);
        words[i] = word;
    }
    return result;
}

static int read_parts(struct notification *notification)
{
    uint64_t count = outline.header[HEADER_PART_COUNT];
    if (count > BATCH_MAX)
        return -EMSGSIZE;
    return read_words(notification, outline.header[HEADER_PARTS], outline.parts, 2 * count);
}

static int read_header(struct notification *notification, unsigned index)
{
    const uint64_t *argument = notification->argument;
    uint64_t *header = outline.header;
    if (notification->kind == CALL_SENDMSG || notification->kind == CALL_SENDMMSG) {
        size_t stride = BATCH_HEADER_WORDS * word_size(notification);
        int result =
            read_words(notification, argument[1] + index * stride, header, HEADER_WORDS_READ);
        return result != 0 ? result : read_parts(notification);
    }
    memset(header, 0, sizeof outline.header);
    if (notification->kind == CALL_WRITEV) {
        header[HEADER_PARTS] = argument[1];
        header[HEADER_PART_COUNT] = (uint32_t)argument[2];
        return read_parts(notification);
    }
    if (notification->kind == CALL_SENDTO)
        memcpy(header, argument + 4, 2 * sizeof *header);
    header[HEADER_PART_COUNT] = 1;
    memcpy(outline.parts, argument + 1, 2 * sizeof *argument);
    return 0;
}

static int read_outline(struct notification *notification, bool is_ipv6, unsigned index)
{
    int result = read_header(notification, index);
    if (result != 0)
        return result;
    outline.bytes = 0;
    for (uint64_t i = 0; i < outline.header[HEADER_PART_COUNT]; i++)
        outline.bytes += min_u64(outline.parts[2 * i + 1], UINT32_MAX);
    return outline.bytes > (is_ipv6 ? PAYLOAD_MAX_V6 : PAYLOAD_MAX_V4) ? -EMSGSIZE : 0;
}

// An IPv4 socket takes AF_UNSPEC for its own family, and an IPv6 socket for no address.
static int read_destination(struct notification *notification, bool is_ipv6, union address *address)
{
    int size = (int)outline.header[HEADER_NAME_SIZE];
    memset(address, 0, sizeof *address);
    if (outline.header[HEADER_NAME] != 0 && size != 0) {
        int result = notification_read_address(notification, outline.header[HEADER_NAME],
                                               (int)min_i64(size, sizeof *address), address);
        if (result != 0)
            return result;
        if (address->any.sa_family == AF_UNSPEC && !is_ipv6)
            address->any.sa_family = AF_INET;
    }
    if (address->any.sa_family == AF_UNSPEC)
        socket_peer_address(notification->socket, address);
    return 0;
}

int outbox_read(struct notification *notification, bool is_ipv6, bool needs_peer,
                struct batch *batch)
{
    uint64_t count = notification->kind == CALL_SENDMMSG
                         ? min_u64((uint32_t)notification->argument[2], BATCH_MAX)
                         : 1;
    int result = 0;
    batch_clear(batch);
    for (unsigned i = 0; i < count && result == 0; i++) {
        union address address = {0};
        result = read_outline(notification, is_ipv6, i);
        if (result == 0 && needs_peer)
            result = read_destination(notification, is_ipv6, &address);
        if (result == 0) {
            struct endpoint peer = datagram_peer(&address);
            batch_add(batch, &peer, outline.bytes);
        }
    }
    return result == -ESRCH || result == CALL_IS_HIDDEN ? result : 0;
}

static size_t round_up(size_t size, size_t unit)
{
    return (size + unit - 1) / unit * unit;
}

// The header of each is a word for its length, and two ints. Words are little-endian.
static int copy_control(struct notification *notification, struct message *message)
{
    char theirs[CONTROL_MAX_BYTES];
    size_t word = word_size(notification);
    size_t header_size = word + 2 * sizeof(int);
    message->control_size = 0;
    if (outline.header[HEADER_CONTROL_SIZE] > sizeof theirs)
        return -ENOBUFS;
    size_t size = (size_t)outline.header[HEADER_CONTROL_SIZE];
    int result = size > 0
                     ? notification_read(notification, outline.header[HEADER_CONTROL], theirs, size)
                     : 0;
    for (size_t at = 0; result == 0 && at + header_size <= size;) {
        uint64_t length = 0;
        memcpy(&length, theirs + at, word);
        if (length < header_size || length > size - at)
            return -EINVAL;
        size_t data_size = (size_t)length - header_size;
        struct cmsghdr *own = (struct cmsghdr *)(message->control + message->control_size);
        memset(own, 0, CMSG_SPACE(data_size));
        own->cmsg_len = CMSG_LEN(data_size);
        memcpy(&own->cmsg_level, theirs + at + word, sizeof(int));
        memcpy(&own->cmsg_type, theirs + at + word + sizeof(int), sizeof(int));
        memcpy(CMSG_DATA(own), theirs + at + header_size, data_size);
        message->control_size += CMSG_SPACE(data_size);
        at += round_up((size_t)length, word);
    }
    return result;
}

int outbox_copy(struct notification *notification, bool is_ipv6, unsigned index,
                struct message *message)
{
    int result = read_outline(notification, is_ipv6, index);
    message->size = 0;
    for (uint64_t i = 0; result == 0 && i < outline.header[HEADER_PART_COUNT]; i++) {
        size_t size = (size_t)outline.parts[2 * i + 1];
        result = notification_read(notification, outline.parts[2 * i],
                                   message->payload + message->size, size);
        message->size += size;
    }
    if (result == 0)
        result = read_destination(notification, is_ipv6, &message->to);
    return result != 0 ? result : copy_control(notification, message);
}

// In one write, with the fields between them as they were, since a write is dear.
int outbox_note_sizes(struct notification *notification, const unsigned *sizes, unsigned count)
{
    static char headers[sizeof(uint64_t) * BATCH_HEADER_WORDS * BATCH_MAX];
    size_t stride = BATCH_HEADER_WORDS * word_size(notification);
    uint64_t first = notification->argument[1] + BATCH_HEADER_SIZE_SENT * word_size(notification);
    size_t before_last = (count - 1) * stride;
    int result = notification_read(notification, first, headers, before_last);
    if (result != 0)
        return result;
    for (unsigned i = 0; i + 1 < count; i++)
        memcpy(headers + i * stride, &sizes[i], sizeof *sizes);
    return notification_write(notification, first, headers, before_last, first + before_last,
                              sizes[count - 1]);
}

static void put_first(struct message *message, int level, int type, const void *value, size_t size)
{
    memmove(message->control + CMSG_SPACE(size), message->control, message->control_size);
    message->control_size += CMSG_SPACE(size);
    struct cmsghdr *header = memset(message->control, 0, CMSG_SPACE(size));
    *header = (struct cmsghdr){.cmsg_len = CMSG_LEN(size), .cmsg_level = level, .cmsg_type = type};
    memcpy(CMSG_DATA(header), value, size);
}

void message_pin_options(struct message *message, int socket)
{
    union address to = address_unmapped(&message->to);
    bool is_ipv4 = to.any.sa_family == AF_INET;
    int level = is_ipv4 ? IPPROTO_IP : IPPROTO_IPV6;
    int hops_name =
        is_ipv4
            ? (IN_MULTICAST(ntohl(to.v4.sin_addr.s_addr)) ? IP_MULTICAST_TTL : IP_TTL)
            : (IN6_IS_ADDR_MULTICAST(&to.v6.sin6_addr) ? IPV6_MULTICAST_HOPS : IPV6_UNICAST_HOPS);
    int class_name = is_ipv4 ? IP_TOS : IPV6_TCLASS;
    int hops = socket_get(socket, level, hops_name);
    int class = socket_get(socket, level, class_name);
    int segment = socket_get(socket, IPPROTO_UDP, UDP_SEGMENT);
    if (hops > 0)
        put_first(message, level, is_ipv4 ? IP_TTL : IPV6_HOPLIMIT, &hops, sizeof hops);
    if (class >= 0)
        put_first(message, level, class_name, &class, sizeof class);
    if (segment >= 0)
        put_first(message, IPPROTO_UDP, UDP_SEGMENT, &(uint16_t){(uint16_t)segment},
                  sizeof(uint16_t));
}

size_t message_segment_bytes(struct message *message, int socket)
{
    struct msghdr header = {.msg_control = message->control,
                            .msg_controllen = message->control_size};
    uint16_t size = (uint16_t)max_i64(socket_get(socket, IPPROTO_UDP, UDP_SEGMENT), 0);
    for (struct cmsghdr *each = CMSG_FIRSTHDR(&header); each; each = CMSG_NXTHDR(&header, each)) {
        if (each->cmsg_level == IPPROTO_UDP && each->cmsg_type == UDP_SEGMENT)
            memcpy(&size, CMSG_DATA(each), sizeof size);
    }
    return size > 0 ? size : message->size;
}

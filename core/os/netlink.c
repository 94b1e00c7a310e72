// The kernel's structures are written out, since musl has no headers for them.
#include "core/os/netlink.h"

#include <net/if_arp.h>
#include <netinet/in.h>
#include <string.h>
#include <sys/socket.h>

#include "core/base/arena.h"
#include "core/base/base.h"
#include "core/base/span.h"
#include "core/os/kernel.h"

#define REPLY_MAX ((size_t)32 * 1024)
#define ALIGNED(size) (((size_t)(size) + 3) & ~(size_t)3)

enum {
    PROTOCOL_ROUTE = 0,
    PROTOCOL_SOCKETS = 4,
    MESSAGE_FIRST_ANSWER = 16, // those below end a reply
    MESSAGE_DONE = 3,
    GET_DEVICE = 18,
    GET_SOCKET = 20,
    GET_ROUTE = 26,
    FLAG_REQUEST = 1,
    FLAG_DUMP = 0x300,
    ROUTE_DESTINATION = 1,
    ROUTE_DEVICE = 4,
    ROUTE_GATEWAY = 5,
    ROUTE_METRIC = 6,
    ROUTE_IS_UNICAST = 1,
    ROUTE_IS_LOCAL = 2,
    TABLE_MAIN = 254,
    DEVICE_NAME = 3,
    DEVICE_LOWER = 5,
    DEVICE_MASTER = 10,
    DEVICE_INFO = 18,
    DEVICE_LOWER_IS_ELSEWHERE = 37,
    INFO_KIND = 1,
    ATTRIBUTE_TYPE_MASK = 0x3fff,
};

struct header {
    uint32_t length;
    uint16_t type, flags;
    uint32_t sequence, sender;
};

struct attribute {
    uint16_t length, type;
};

struct route_message {
    uint8_t family, prefix_bits, source_bits, service, table, protocol, scope, type;
    uint32_t flags;
};

struct device_message {
    uint16_t family, type;
    int32_t index;
    uint32_t flags, changed;
};

struct socket_id {
    uint16_t port, peer_port;
    uint8_t address[16], peer_address[16];
    uint32_t device, cookie[2];
};

typedef void answer_visitor(struct span body, void *context);

// 1 if more is to come, and else 0 or -1 for how the reply has ended.
static int visit_answers(struct span rest, bool is_dump, answer_visitor *visit, void *context)
{
    for (struct header header; rest.length >= sizeof header;
         rest = span_after(rest, min_u64(ALIGNED(header.length), rest.length))) {
        memcpy(&header, rest.data, sizeof header);
        if (header.length < sizeof header || header.length > rest.length)
            return -1;
        if (header.type < MESSAGE_FIRST_ANSWER)
            return header.type == MESSAGE_DONE ? 0 : -1;
        visit(span_after(span_head(rest, header.length), sizeof header), context);
    }
    return is_dump;
}

// The kernel has its answer ready when the request returns.
static bool ask(int protocol, struct header *request, answer_visitor *visit, void *context)
{
    int saved_errno = errno;
    long fd = KERNEL(SYS_socket, AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, protocol);
    char *reply = fd >= 0 ? arena_map(REPLY_MAX) : NULL;
    request->flags |= FLAG_REQUEST;
    int outcome = reply != NULL && KERNEL(SYS_sendto, fd, request, request->length) > 0 ? 1 : -1;
    while (outcome > 0) {
        long length = KERNEL(SYS_recvfrom, fd, reply, REPLY_MAX);
        outcome = length <= 0 ? -1
                              : visit_answers((struct span){reply, (size_t)length},
                                              (request->flags & FLAG_DUMP) != 0, visit, context);
    }
    if (reply != NULL)
        arena_unmap(reply, REPLY_MAX);
    if (fd >= 0)
        kernel_close((int)fd);
    errno = saved_errno;
    return outcome == 0;
}

// Its data is NULL if there is none.
static struct span attribute_in(struct span rest, uint16_t type)
{
    for (struct attribute attribute; rest.length >= sizeof attribute;
         rest = span_after(rest, min_u64(ALIGNED(attribute.length), rest.length))) {
        memcpy(&attribute, rest.data, sizeof attribute);
        if (attribute.length < sizeof attribute || attribute.length > rest.length)
            break;
        if ((attribute.type & ATTRIBUTE_TYPE_MASK) == type)
            return span_after(span_head(rest, attribute.length), sizeof attribute);
    }
    return (struct span){0};
}

static uint32_t number_in(struct span attributes, uint16_t type)
{
    uint32_t number = 0;
    struct span value = attribute_in(attributes, type);
    if (value.length == sizeof number)
        memcpy(&number, value.data, sizeof number);
    return number;
}

// Takes the fixed part off a message.
static bool take(struct span *body, void *message, size_t size)
{
    if (body->length < size)
        return false;
    memcpy(message, body->data, size);
    *body = span_after(*body, size);
    return true;
}

// Returns its size.
static size_t put_address(uint8_t to[16], const uint8_t address[16])
{
    size_t size = address_is_ipv4(address) ? 4 : 16;
    memcpy(to, address + 16 - size, size);
    return size;
}

struct route_search {
    void (*visit)(const struct kernel_route *route, void *context);
    void *context;
};

static void on_route(struct span body, void *context)
{
    const struct route_search *search = context;
    struct route_message message;
    if (take(&body, &message, sizeof message) &&
        (message.type == ROUTE_IS_UNICAST || message.type == ROUTE_IS_LOCAL))
        search->visit(
            &(struct kernel_route){.device = (int)number_in(body, ROUTE_DEVICE),
                                   .is_local = message.type == ROUTE_IS_LOCAL,
                                   .is_main = message.table == TABLE_MAIN,
                                   .prefix_bits = message.prefix_bits,
                                   .metric = number_in(body, ROUTE_METRIC),
                                   .has_gateway = attribute_in(body, ROUTE_GATEWAY).data != NULL},
            search->context);
}

static void keep_route(const struct kernel_route *route, void *kept)
{
    *(struct kernel_route *)kept = *route;
}

bool netlink_route_to(const uint8_t address[16], struct kernel_route *route)
{
    struct {
        struct header header;
        struct route_message message;
        struct attribute attribute;
        uint8_t address[16];
    } request = {.header.type = GET_ROUTE};
    size_t size = put_address(request.address, address);
    request.header.length = (uint32_t)(sizeof request - sizeof request.address + size);
    request.message.family = size == 4 ? AF_INET : AF_INET6;
    request.message.prefix_bits = (uint8_t)(8 * size);
    request.attribute =
        (struct attribute){(uint16_t)(sizeof request.attribute + size), ROUTE_DESTINATION};
    *route = (struct kernel_route){0};
    return ask(PROTOCOL_ROUTE, &request.header, on_route,
               &(struct route_search){keep_route, route});
}

bool netlink_each_route(bool is_ipv6,
                        void (*visit)(const struct kernel_route *route, void *context),
                        void *context)
{
    struct {
        struct header header;
        struct route_message message;
    } request = {{.length = sizeof request, .type = GET_ROUTE, .flags = FLAG_DUMP},
                 {.family = is_ipv6 ? AF_INET6 : AF_INET}};
    return ask(PROTOCOL_ROUTE, &request.header, on_route, &(struct route_search){visit, context});
}

static bool is_kind(struct span kind, const char *name)
{
    return kind.data != NULL && span_is(span_head(kind, strnlen(kind.data, kind.length)), name);
}

// Whatever has no frames of its own wraps packets in something, and so does a tap.
static void on_device(struct span body, void *context)
{
    struct device_message message;
    if (!take(&body, &message, sizeof message))
        return;
    struct span kind = attribute_in(attribute_in(body, DEVICE_INFO), INFO_KIND);
    bool has_frames = message.type == ARPHRD_ETHER || message.type == ARPHRD_LOOPBACK ||
                      message.type == ARPHRD_INFINIBAND;
    bool is_elsewhere = attribute_in(body, DEVICE_LOWER_IS_ELSEWHERE).data != NULL;
    *(struct kernel_device *)context = (struct kernel_device){
        .index = message.index,
        .lower = is_elsewhere || is_kind(kind, "veth") ? 0 : (int)number_in(body, DEVICE_LOWER),
        .master = (int)number_in(body, DEVICE_MASTER),
        .is_tunnel = !has_frames || is_kind(kind, "tun") || is_kind(kind, "vxlan") ||
                     is_kind(kind, "geneve") || is_kind(kind, "gretap"),
        .is_veth = is_elsewhere || is_kind(kind, "veth")};
}

bool netlink_device(const char *name, int index, struct kernel_device *device)
{
    struct {
        struct header header;
        struct device_message message;
        struct attribute attribute;
        char name[DEVICE_NAME_SIZE];
    } request = {{.length = sizeof request.header + sizeof request.message, .type = GET_DEVICE},
                 {.index = index},
                 {sizeof request.attribute + sizeof request.name, DEVICE_NAME},
                 ""};
    if (name != NULL) {
        memcpy(request.name, name, strnlen(name, sizeof request.name - 1));
        request.header.length = sizeof request;
    }
    *device = (struct kernel_device){0};
    return ask(PROTOCOL_ROUTE, &request.header, on_device, device) && device->index != 0;
}

static void on_socket(struct span body, void *cookie)
{
    struct {
        uint8_t family, state, timer, retransmissions;
        struct socket_id id;
    } message;
    if (take(&body, &message, sizeof message))
        *(uint64_t *)cookie = (uint64_t)message.id.cookie[1] << 32 | message.id.cookie[0];
}

uint64_t netlink_receiver(const struct endpoint *from, const struct endpoint *to)
{
    struct {
        struct header header;
        uint8_t family, protocol, extensions, padding;
        uint32_t states;
        struct socket_id id;
    } request = {.header = {.length = sizeof request, .type = GET_SOCKET},
                 .family = address_is_ipv4(to->address) ? AF_INET : AF_INET6,
                 .protocol = IPPROTO_TCP,
                 .states = UINT32_MAX,
                 .id = {.port = htons(to->port),
                        .peer_port = htons(from->port),
                        .cookie = {UINT32_MAX, UINT32_MAX}}};
    uint64_t cookie = 0;
    put_address(request.id.address, to->address);
    put_address(request.id.peer_address, from->address);
    ask(PROTOCOL_SOCKETS, &request.header, on_socket, &cookie);
    return cookie;
}

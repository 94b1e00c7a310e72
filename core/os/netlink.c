#include "core/os/netlink.h"

#include <linux/inet_diag.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <net/if_arp.h>
#include <netinet/in.h>
#include <string.h>
#include <sys/socket.h>

#include "core/base/arena.h"
#include "core/base/base.h"
#include "core/base/span.h"
#include "core/os/kernel.h"

#define REPLY_MAX ((size_t)32 * 1024)

typedef void answer_visitor(struct span body, void *context);

// 1 if more is to come, and else 0 or -1 for how the reply has ended.
static int visit_answers(struct span rest, bool is_dump, answer_visitor *visit, void *context)
{
    for (struct nlmsghdr header; rest.length >= sizeof header;
         rest = span_after(rest, min_u64(NLMSG_ALIGN(header.nlmsg_len), rest.length))) {
        memcpy(&header, rest.data, sizeof header);
        if (header.nlmsg_len < sizeof header || header.nlmsg_len > rest.length)
            return -1;
        if (header.nlmsg_type < NLMSG_MIN_TYPE)
            return header.nlmsg_type == NLMSG_DONE ? 0 : -1;
        visit(span_after(span_head(rest, header.nlmsg_len), sizeof header), context);
    }
    return is_dump;
}

// The kernel has its answer ready when the request returns.
static bool ask(int protocol, struct nlmsghdr *request, answer_visitor *visit, void *context)
{
    int saved_errno = errno;
    long fd = KERNEL(SYS_socket, AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, protocol);
    char *reply = fd >= 0 ? arena_map(REPLY_MAX) : NULL;
    request->nlmsg_flags |= NLM_F_REQUEST;
    int outcome = reply != NULL && KERNEL(SYS_sendto, fd, request, request->nlmsg_len) > 0 ? 1 : -1;
    while (outcome > 0) {
        long length = KERNEL(SYS_recvfrom, fd, reply, REPLY_MAX);
        outcome = length <= 0
                      ? -1
                      : visit_answers((struct span){reply, (size_t)length},
                                      (request->nlmsg_flags & NLM_F_DUMP) != 0, visit, context);
    }
    arena_unmap(reply, REPLY_MAX);
    if (fd >= 0)
        kernel_close((int)fd);
    errno = saved_errno;
    return outcome == 0;
}

// Its data is NULL if there is none.
static struct span attribute_in(struct span rest, uint16_t type)
{
    for (struct rtattr attribute; rest.length >= sizeof attribute;
         rest = span_after(rest, min_u64(RTA_ALIGN(attribute.rta_len), rest.length))) {
        memcpy(&attribute, rest.data, sizeof attribute);
        if (attribute.rta_len < sizeof attribute || attribute.rta_len > rest.length)
            break;
        if ((attribute.rta_type & NLA_TYPE_MASK) == type)
            return span_after(span_head(rest, attribute.rta_len), sizeof attribute);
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
static size_t put_address(void *to, const uint8_t address[16])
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
    struct rtmsg message;
    if (take(&body, &message, sizeof message) &&
        (message.rtm_type == RTN_UNICAST || message.rtm_type == RTN_LOCAL))
        search->visit(
            &(struct kernel_route){.device = (int)number_in(body, RTA_OIF),
                                   .is_local = message.rtm_type == RTN_LOCAL,
                                   .is_main = message.rtm_table == RT_TABLE_MAIN,
                                   .prefix_bits = message.rtm_dst_len,
                                   .metric = number_in(body, RTA_PRIORITY),
                                   .has_gateway = attribute_in(body, RTA_GATEWAY).data != NULL},
            search->context);
}

static void keep_route(const struct kernel_route *route, void *kept)
{
    *(struct kernel_route *)kept = *route;
}

bool netlink_route_to(const uint8_t address[16], struct kernel_route *route)
{
    struct {
        struct nlmsghdr header;
        struct rtmsg message;
        struct rtattr attribute;
        uint8_t address[16];
    } request = {.header.nlmsg_type = RTM_GETROUTE};
    size_t size = put_address(request.address, address);
    request.header.nlmsg_len = (uint32_t)(sizeof request - sizeof request.address + size);
    request.message.rtm_family = size == 4 ? AF_INET : AF_INET6;
    request.message.rtm_dst_len = (uint8_t)(8 * size);
    request.attribute = (struct rtattr){(uint16_t)(sizeof request.attribute + size), RTA_DST};
    *route = (struct kernel_route){0};
    return ask(NETLINK_ROUTE, &request.header, on_route, &(struct route_search){keep_route, route});
}

bool netlink_each_route(bool is_ipv6,
                        void (*visit)(const struct kernel_route *route, void *context),
                        void *context)
{
    struct {
        struct nlmsghdr header;
        struct rtmsg message;
    } request = {
        {.nlmsg_len = sizeof request, .nlmsg_type = RTM_GETROUTE, .nlmsg_flags = NLM_F_DUMP},
        {.rtm_family = is_ipv6 ? AF_INET6 : AF_INET}};
    return ask(NETLINK_ROUTE, &request.header, on_route, &(struct route_search){visit, context});
}

static bool is_kind(struct span kind, const char *name)
{
    return kind.data != NULL && span_is(span_head(kind, strnlen(kind.data, kind.length)), name);
}

// Whatever has no frames of its own wraps packets in something, and so does a tap.
static void on_device(struct span body, void *context)
{
    struct ifinfomsg message;
    if (!take(&body, &message, sizeof message))
        return;
    struct span kind = attribute_in(attribute_in(body, IFLA_LINKINFO), IFLA_INFO_KIND);
    bool has_frames = message.ifi_type == ARPHRD_ETHER || message.ifi_type == ARPHRD_LOOPBACK ||
                      message.ifi_type == ARPHRD_INFINIBAND;
    bool is_elsewhere = attribute_in(body, IFLA_LINK_NETNSID).data != NULL;
    *(struct kernel_device *)context = (struct kernel_device){
        .index = message.ifi_index,
        .lower = is_elsewhere || is_kind(kind, "veth") ? 0 : (int)number_in(body, IFLA_LINK),
        .master = (int)number_in(body, IFLA_MASTER),
        .is_tunnel = !has_frames || is_kind(kind, "tun") || is_kind(kind, "vxlan") ||
                     is_kind(kind, "geneve") || is_kind(kind, "gretap"),
        .is_veth = is_elsewhere || is_kind(kind, "veth")};
}

bool netlink_device(const char *name, int index, struct kernel_device *device)
{
    struct {
        struct nlmsghdr header;
        struct ifinfomsg message;
        struct rtattr attribute;
        char name[DEVICE_NAME_SIZE];
    } request = {
        {.nlmsg_len = sizeof request.header + sizeof request.message, .nlmsg_type = RTM_GETLINK},
        {.ifi_index = index},
        {sizeof request.attribute + sizeof request.name, IFLA_IFNAME},
        ""};
    if (name != NULL) {
        memcpy(request.name, name, strnlen(name, sizeof request.name - 1));
        request.header.nlmsg_len = sizeof request;
    }
    *device = (struct kernel_device){0};
    return ask(NETLINK_ROUTE, &request.header, on_device, device) && device->index != 0;
}

static void on_socket(struct span body, void *cookie)
{
    struct inet_diag_msg found;
    if (take(&body, &found, sizeof found))
        *(uint64_t *)cookie = (uint64_t)found.id.idiag_cookie[1] << 32 | found.id.idiag_cookie[0];
}

uint64_t netlink_receiver(const struct endpoint *from, const struct endpoint *to)
{
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 message;
    } request = {{.nlmsg_len = sizeof request, .nlmsg_type = SOCK_DIAG_BY_FAMILY},
                 {.sdiag_family = address_is_ipv4(to->address) ? AF_INET : AF_INET6,
                  .sdiag_protocol = IPPROTO_TCP,
                  .idiag_states = UINT32_MAX,
                  .id = {.idiag_sport = htons(to->port),
                         .idiag_dport = htons(from->port),
                         .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}}};
    uint64_t cookie = 0;
    put_address(request.message.id.idiag_src, to->address);
    put_address(request.message.id.idiag_dst, from->address);
    ask(NETLINK_SOCK_DIAG, &request.header, on_socket, &cookie);
    return cookie;
}

#include "cli/traffic/kernel_counts.h"

#include <errno.h>
#include <linux/if_arp.h>
#include <linux/inet_diag.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "core/base/base.h"

#define STATE_SYN_RECV 3
#define STATE_TIME_WAIT 6
#define STATE_CLOSE 7
#define STATE_LISTEN 10
#define ATTRIBUTE_CGROUP_ID 21 // since Linux 5.8
#define ENDS_BUFFER_BYTES (4 << 20)

typedef void message_visitor(const struct nlmsghdr *message, void *context);

// Returns 1 at the end of a dump, 0 if more may follow, and -1 with errno set.
static int receive(int fd, int flags, message_visitor *visit, void *context)
{
    static _Alignas(8) char buffer[32768];
    ssize_t length = recv(fd, buffer, sizeof buffer, flags);
    if (length < 0)
        return errno == EINTR || errno == ENOBUFS ? 0 : -1;
    for (struct nlmsghdr *at = (void *)buffer; NLMSG_OK(at, (size_t)length);
         at = NLMSG_NEXT(at, length)) {
        if (at->nlmsg_type == NLMSG_DONE || at->nlmsg_type == NLMSG_ERROR) {
            errno = -*(int *)NLMSG_DATA(at);
            return errno == 0 ? 1 : -1;
        }
        visit(at, context);
    }
    return 0;
}

static bool dump(int protocol, struct nlmsghdr *request, message_visitor *visit, void *context)
{
    int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, protocol);
    if (fd < 0)
        return false;
    request->nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP;
    int result = send(fd, request, request->nlmsg_len, 0) < 0 ? -1 : 0;
    while (result == 0)
        result = receive(fd, 0, visit, context);
    int error = errno;
    close(fd);
    errno = error;
    return result > 0;
}

static const struct rtattr *find_attribute(const struct nlmsghdr *message, size_t head_size,
                                           int type)
{
    int length = (int)message->nlmsg_len - (int)NLMSG_SPACE(head_size);
    const struct rtattr *at = (const void *)((const char *)message + NLMSG_SPACE(head_size));
    for (; RTA_OK(at, length); at = RTA_NEXT(at, length))
        if ((at->rta_type & NLA_TYPE_MASK) == type)
            return at;
    return NULL;
}

// An older kernel's is shorter, and the rest stays as it is.
static void copy_attribute(const struct rtattr *attribute, void *to, size_t size)
{
    if (attribute != NULL)
        memcpy(to, RTA_DATA(attribute), min_u64(size, RTA_PAYLOAD(attribute)));
}

static void read_socket(const struct nlmsghdr *message, void *context)
{
    const struct inet_diag_msg *found = NLMSG_DATA(message);
    struct tcp_info info = {0};
    struct tcp_socket socket = {
        .cookie = (uint64_t)found->id.idiag_cookie[1] << 32 | found->id.idiag_cookie[0],
        .inode = found->idiag_inode,
        .user = found->idiag_uid,
        .is_listener = found->idiag_state == STATE_LISTEN,
        .local_port = ntohs(found->id.idiag_sport),
        .peer = {{[10] = 0xff, 0xff}, ntohs(found->id.idiag_dport), TRANSPORT_TCP}};
    if (found->idiag_family == AF_INET)
        memcpy(socket.peer.address + 12, found->id.idiag_dst, 4);
    else
        memcpy(socket.peer.address, found->id.idiag_dst, sizeof socket.peer.address);
    copy_attribute(find_attribute(message, sizeof *found, INET_DIAG_INFO), &info, sizeof info);
    copy_attribute(find_attribute(message, sizeof *found, ATTRIBUTE_CGROUP_ID), &socket.cgroup,
                   sizeof socket.cgroup);
    socket.bytes[UP] = info.tcpi_bytes_acked;
    socket.bytes[DOWN] = info.tcpi_bytes_received;
    socket.segments[UP] = info.tcpi_segs_out;
    socket.segments[DOWN] = info.tcpi_segs_in;
    (*(tcp_visitor **)context)(&socket);
}

// The older form of the request takes both families in one pass over the kernel's table.
bool tcp_each_socket(tcp_visitor *visit)
{
    struct {
        struct nlmsghdr header;
        struct inet_diag_req wish;
    } request = {
        {.nlmsg_len = sizeof request, .nlmsg_type = TCPDIAG_GETSOCK},
        {.idiag_ext = 1 << (INET_DIAG_INFO - 1),
         .idiag_states = 0xfff & ~(1 << STATE_SYN_RECV | 1 << STATE_TIME_WAIT | 1 << STATE_CLOSE)}};
    return dump(NETLINK_SOCK_DIAG, &request.header, read_socket, &visit);
}

int tcp_watch_ends(void)
{
    struct sockaddr_nl address = {.nl_family = AF_NETLINK,
                                  .nl_groups = 1 << (SKNLGRP_INET_TCP_DESTROY - 1) |
                                               1 << (SKNLGRP_INET6_TCP_DESTROY - 1)};
    int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &(int){ENDS_BUFFER_BYTES}, sizeof(int));
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) == 0)
        return fd;
    close(fd);
    return -1;
}

void tcp_each_ended(int watch, tcp_visitor *visit)
{
    while (receive(watch, MSG_DONTWAIT, read_socket, &visit) == 0)
        continue;
}

struct link_sums {
    struct link_counts real, virtual, loopback;
};

static void read_link(const struct nlmsghdr *message, void *context)
{
    struct link_sums *sums = context;
    const struct ifinfomsg *link = NLMSG_DATA(message);
    struct rtnl_link_stats64 stats = {0};
    const struct rtattr *about = find_attribute(message, sizeof *link, IFLA_LINKINFO);
    bool is_virtual = about != NULL && RTA_PAYLOAD(about) > 0 &&
                      ((const struct rtattr *)RTA_DATA(about))->rta_type == IFLA_INFO_KIND;
    if (is_virtual && find_attribute(message, sizeof *link, IFLA_MASTER) != NULL)
        return;
    copy_attribute(find_attribute(message, sizeof *link, IFLA_STATS64), &stats, sizeof stats);
    struct link_counts *sum = link->ifi_type == ARPHRD_LOOPBACK ? &sums->loopback
                              : is_virtual                      ? &sums->virtual
                                                                : &sums->real;
    uint64_t frame_bytes = link->ifi_type == ARPHRD_ETHER ? ETH_HLEN : 0;
    sum->bytes[UP] += stats.tx_bytes - stats.tx_packets * frame_bytes;
    sum->bytes[DOWN] += stats.rx_bytes - stats.rx_packets * frame_bytes;
    sum->packets[UP] += stats.tx_packets;
    sum->packets[DOWN] += stats.rx_packets;
}

struct link_counts links_count(void)
{
    struct link_sums sums = {0};
    struct {
        struct nlmsghdr header;
        struct ifinfomsg wish;
    } request = {{.nlmsg_len = sizeof request, .nlmsg_type = RTM_GETLINK}, {0}};
    dump(NETLINK_ROUTE, &request.header, read_link, &sums);
    struct link_counts counts = sums.real.packets[DOWN] > 0 ? sums.real : sums.virtual;
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        counts.bytes[direction] += sums.loopback.bytes[direction];
        counts.packets[direction] += sums.loopback.packets[direction];
    }
    return counts;
}

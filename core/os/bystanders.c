#include "core/os/bystanders.h"

#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>

#include "core/base/base.h"
#include "core/base/kernel_abi.h"
#include "core/os/kernel.h"
#include "core/os/tcp_info.h"
#include "core/policy/endpoint.h"

// To list all connections, the kernel walks its whole table. Those that were chosen are then asked
// for by name.
#define LIST_EVERY_NS (250 * NS_PER_MS)
#define LIST_COST_TIMES 300
#define LIST_GAP_MOST_NS (10 * NS_PER_S)
#define PARTS_MAX 256

struct report {
    const struct inet_diag_msg *socket;
    struct tcp_sample tcp;
};

static bool ask(int fd, uint8_t family, const struct inet_diag_sockid *id)
{
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 body;
    } request = {
        .header = {sizeof request, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST | (id ? 0 : NLM_F_DUMP), 0,
                   0},
        .body = {.sdiag_family = family,
                 .sdiag_protocol = IPPROTO_TCP,
                 .idiag_ext = 1 << (INET_DIAG_INFO - 1),
                 .idiag_states = 1 << TCP_ESTABLISHED},
    };
    if (id)
        request.body.id = *id;
    return KERNEL(SYS_sendto, fd, &request, sizeof request) > 0;
}

// False for the end of a list, and for an error.
static bool read_report(const struct nlmsghdr *message, struct report *report)
{
    long left = (long)message->nlmsg_len - (long)NLMSG_LENGTH(sizeof *report->socket);
    if (message->nlmsg_type != SOCK_DIAG_BY_FAMILY || left < 0)
        return false;
    report->socket = NLMSG_DATA(message);
    const struct rtattr *info = (const struct rtattr *)(report->socket + 1);
    while (RTA_OK(info, left) && info->rta_type != INET_DIAG_INFO)
        info = RTA_NEXT(info, left);
    report->tcp = tcp_info_parse(RTA_DATA(info), RTA_OK(info, left) ? RTA_PAYLOAD(info) : 0);
    return true;
}

static long receive(struct bystanders *all, int fd)
{
    long length = KERNEL(SYS_recvfrom, fd, &all->part, sizeof all->part, MSG_DONTWAIT);
    return length > 0 ? length : 0;
}

static void address_of(uint8_t address[16], uint8_t family, const uint32_t words[4])
{
    const uint32_t mapped[4] = {0, 0, htonl(0xffff), words[0]};
    memcpy(address, family == AF_INET ? mapped : words, 16);
}

static struct path_sample name_path(uint8_t family, const struct inet_diag_sockid *id)
{
    uint8_t own[16], peer[16];
    address_of(own, family, id->idiag_src);
    address_of(peer, family, id->idiag_dst);
    return (struct path_sample){.key = paths_key(own, peer),
                                .is_loopback = memcmp(own, peer, sizeof own) == 0 ||
                                               address_is_loopback(peer)};
}

// It takes the place of one that has been silent for much longer.
static void consider(struct bystanders *all, const struct report *report)
{
    const struct inet_diag_msg *socket = report->socket;
    if (report->tcp.least_round_trip_us < PATH_LAN_US ||
        name_path(socket->idiag_family, &socket->id).is_loopback)
        return;
    struct bystander *stalest = all->entries;
    for (struct bystander *each = stalest; each < all->entries + BYSTANDERS_MAX; each++) {
        if (each->family != AF_UNSPEC && memcmp(&each->id, &socket->id, sizeof each->id) == 0)
            return;
        if (stalest->family != AF_UNSPEC &&
            (each->family == AF_UNSPEC || each->silent_ms > stalest->silent_ms))
            stalest = each;
    }
    if (stalest->family == AF_UNSPEC || stalest->silent_ms / 2 > report->tcp.unsending_ms + 100)
        *stalest = (struct bystander){socket->id, socket->idiag_family,
                                      .silent_ms = report->tcp.unsending_ms};
}

// False if the list was too long to be read to its end.
static bool list_family(struct bystanders *all, int fd, uint8_t family)
{
    if (!ask(fd, family, NULL))
        return true;
    for (int parts = 0; parts < PARTS_MAX; parts++) {
        long left = receive(all, fd);
        if (left == 0)
            return true;
        for (struct nlmsghdr *at = &all->part.first; NLMSG_OK(at, left);
             at = NLMSG_NEXT(at, left)) {
            struct report report;
            if (!read_report(at, &report))
                return true;
            consider(all, &report);
        }
    }
    return false;
}

// Only a sender's round trip will do. A receiver's includes each pause of the peer, and of a reader
// that is not ours.
static struct path_sample sample_of(struct bystander *bystander, const struct tcp_sample *tcp,
                                    uint64_t *sent_bytes)
{
    struct gauge_reading reading = gauge_read(tcp, UP, 0);
    struct path_sample sample = {0};
    if (bystander->is_known)
        sample = gauge_sample(&bystander->reading, &reading, UP);
    bystander->reading = reading;
    bystander->is_known = true;
    bystander->silent_ms = tcp->unsending_ms;
    *sent_bytes += sample.bytes;
    sample.key = name_path(bystander->family, &bystander->id).key;
    return gauge_borrow(sample);
}

static size_t sample_all(struct bystanders *all, int fd, struct path_sample *samples,
                         uint64_t *sent_bytes)
{
    size_t count = 0;
    for (struct bystander *each = all->entries; each < all->entries + BYSTANDERS_MAX; each++) {
        struct report report;
        long length =
            each->family != AF_UNSPEC && ask(fd, each->family, &each->id) ? receive(all, fd) : 0;
        if (NLMSG_OK(&all->part.first, length) && read_report(&all->part.first, &report))
            samples[count++] = sample_of(each, &report.tcp, sent_bytes);
        else
            each->family = AF_UNSPEC;
    }
    return count;
}

static bool has_any(const struct bystanders *all)
{
    for (size_t i = 0; i < BYSTANDERS_MAX; i++)
        if (all->entries[i].family != AF_UNSPEC)
            return true;
    return false;
}

size_t bystanders_sample(struct bystanders *all, struct path_sample samples[BYSTANDERS_MAX],
                         uint64_t *sent_bytes, int64_t (*read_clock)(void))
{
    bool is_list_due = read_clock() >= all->next_list_ns;
    if (!is_list_due && !has_any(all))
        return 0;
    int fd = (int)KERNEL(SYS_socket, AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    size_t count = fd >= 0 ? sample_all(all, fd, samples, sent_bytes) : 0;
    if (is_list_due) {
        int64_t start_ns = read_clock();
        if (fd >= 0 && list_family(all, fd, AF_INET))
            list_family(all, fd, AF_INET6);
        int64_t gap_ns = min_i64(LIST_COST_TIMES * (read_clock() - start_ns), LIST_GAP_MOST_NS);
        all->next_list_ns = start_ns + max_i64(gap_ns, LIST_EVERY_NS);
    }
    if (fd >= 0)
        kernel_close(fd);
    return count;
}

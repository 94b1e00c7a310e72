// Sockets are known by inode here. A copy of one would delay the program's close.
#include "cli/relay/census.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/clock.h"
#include "cli/relay/connection.h"
#include "cli/relay/nest.h"
#include "cli/relay/process.h"
#include "cli/relay/udp/udp.h"
#include "cli/relay/unlimited.h"

#define PAUSE_MIN_NS (250 * NS_PER_MS)

// However many processes and sockets there are, it takes a five-hundredth of a core.
#define PAUSE_PER_COST 500

#define CARRYING_STATES                                                                            \
    (1U << TCP_ESTABLISHED | 1U << TCP_FIN_WAIT1 | 1U << TCP_FIN_WAIT2 | 1U << TCP_CLOSE_WAIT)

struct holding {
    uint32_t inode;
    pid_t process;
};

static void take_census(void);

static struct timer timer = {.ring = take_census};
static struct holding *holdings;
static size_t holding_count;
static size_t holding_room;

static void note_descriptor(pid_t process, int fd, void *context)
{
    (void)context;
    uint32_t inode = process_socket_inode(process, fd);
    if (inode == 0)
        return;
    udp_check_descriptor(process, fd);
    if (holding_count == holding_room) {
        size_t room = 2 * holding_room + 1;
        struct holding *larger = realloc(holdings, room * sizeof *holdings);
        if (!larger)
            return;
        holdings = larger;
        holding_room = room;
    }
    holdings[holding_count++] = (struct holding){inode, process};
}

// An inner relay answers for its own descendants.
static void note_family(pid_t process, void *context)
{
    if (nest_is_relay(process))
        return;
    process_each_fd(process, note_descriptor, context);
    process_each_child(process, note_family, context);
}

static int compare_inodes(const void *left, const void *right)
{
    uint32_t first = ((const struct holding *)left)->inode;
    uint32_t second = ((const struct holding *)right)->inode;
    return (first > second) - (first < second);
}

static void judge(const struct inet_diag_msg *found)
{
    const uint32_t *cookie = found->id.idiag_cookie;
    const struct holding key = {.inode = found->idiag_inode};
    const struct holding *held =
        bsearch(&key, holdings, holding_count, sizeof *holdings, compare_inodes);
    if (held && !connection_find((uint64_t)cookie[1] << 32 | cookie[0]))
        unlimited_report(ESCAPE_INHERITED, held->process);
}

// False after the last part of the list.
static bool judge_next_part(int diagnostics)
{
    static union {
        struct nlmsghdr first;
        char room[32768];
    } part;
    ssize_t left = recv(diagnostics, &part, sizeof part, MSG_DONTWAIT);
    if (left <= 0)
        return false;
    for (struct nlmsghdr *at = &part.first; NLMSG_OK(at, left); at = NLMSG_NEXT(at, left)) {
        if (at->nlmsg_type != SOCK_DIAG_BY_FAMILY)
            return false;
        judge(NLMSG_DATA(at));
    }
    return true;
}

static void judge_connections(uint8_t family)
{
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 body;
    } request = {
        .header = {sizeof request, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST | NLM_F_DUMP, 0, 0},
        .body = {.sdiag_family = family,
                 .sdiag_protocol = IPPROTO_TCP,
                 .idiag_states = CARRYING_STATES},
    };
    int diagnostics = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    bool has_more = diagnostics >= 0 && send(diagnostics, &request, sizeof request, 0) > 0;
    while (has_more)
        has_more = judge_next_part(diagnostics);
    close_and_clear(&diagnostics);
}

// Processor time, so that a busy host does not put the next census off.
static int64_t used_ns(void)
{
    return clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
}

// A ring's connections are unknown to the relay too, and have had their own warning.
static void take_census(void)
{
    if (unlimited_is_reported(ESCAPE_INHERITED) || unlimited_is_reported(ESCAPE_IO_URING))
        return;
    int64_t before_ns = used_ns();
    holding_count = 0;
    process_each_child(getpid(), note_family, NULL);
    if (holding_count > 0) {
        qsort(holdings, holding_count, sizeof *holdings, compare_inodes);
        judge_connections(AF_INET);
        judge_connections(AF_INET6);
    }
    int64_t pause_ns = max_i64(PAUSE_MIN_NS, (used_ns() - before_ns) * PAUSE_PER_COST);
    timer_set(&timer, clock_now_ns() + pause_ns);
}

void census_start(void)
{
    timer_set(&timer, clock_now_ns() + PAUSE_MIN_NS);
}

#include "shim/socket/bypass.h"

#include <errno.h>
#include <string.h>

#include "core/exec/daemon.h"
#include "core/exec/program.h"
#include "core/os/tcp_info.h"
#include "core/throttle/route_permit.h"
#include "shim/socket/tls.h"
#include "shim/state/environment.h"
#include "shim/state/pools.h"
#include "shim/state/process.h"
#include "shim/sys/inspect.h"

// A receive in another thread may have its bytes, and not have counted them yet.
#define SLACK_BYTES (32 * 1024)

static _Atomic uint32_t era = 1;

void bypass_watch(struct sock *sock)
{
    if (sock && sock_is(sock, IS_TCP) && process_is_limiting())
        STORE_RELAXED(&sock->own_in_era, LOAD_RELAXED(&era));
}

void bypass_note_sharing(void)
{
    ADD_RELAXED(&era, 2); // and so never 0
}

static void warn(void)
{
    const char *name = program_invocation_short_name;
    char buffer[LOG_LINE_MAX];
    struct text line = text_in(buffer, sizeof buffer);
    if (!memberships_are_first_to_say(process_memberships(), JOB_WARNING_BYPASS,
                                      environment_remembered(JOB_START_VARIABLE)))
        return;
    text_add_quoted(&line, name, strlen(name));
    text_add(&line, " has moved bytes that were not limited, by system calls of its own");
    program_add_remedy(&line);
    log_line(LEVEL_WARN, buffer);
}

// They take no tokens: other programs would wait for those long after the link was free again.
static void charge(struct sock *sock, enum direction direction, uint64_t bytes)
{
    const struct route *route = sock_route(sock);
    struct permit permit = {0};
    ADD_RELAXED(&sock->hooked_bytes[direction], bytes);
    if (route_hold_quota(route, direction, 1, false, &permit) == QUOTA_GRANTED)
        quota_hold_settle(permit.quota, bytes);
    route_count(route, direction, &sock->flow[direction].peer, bytes);
    if (flow_chain(&sock->flow[direction])->length > 0 || route_has_quota(route, direction))
        warn();
}

static uint64_t missing_bytes(const struct sock *sock, enum direction direction, uint64_t seen)
{
    uint64_t hooked = LOAD_RELAXED(&sock->hooked_bytes[direction]);
    return seen > hooked && seen - hooked > SLACK_BYTES ? seen - hooked : 0;
}

// The kernel counts the SYN and the FIN as a byte each, and the headers of its own TLS records.
void bypass_check(struct sock *sock, int fd)
{
    struct tcp_sample sample;
    if (LOAD_RELAXED(&sock->own_in_era) != LOAD_RELAXED(&era) || process_is_vfork_child() ||
        !tcp_info_read(fd, &sample))
        return;
    uint64_t seen[DIRECTIONS] = {
        [UP] = sample.acknowledged_bytes + sample.unsent_bytes, [DOWN] = sample.received_bytes};
    if (missing_bytes(sock, UP, seen[UP]) == 0 && missing_bytes(sock, DOWN, seen[DOWN]) == 0)
        return;
    int saved_errno = errno;
    seen[DOWN] -= min_u64(seen[DOWN], (uint64_t)max_i64(kernel_unread_bytes(fd), 0));
    bool is_comparable =
        kernel_socket_inode(fd) == LOAD_RELAXED(&sock->inode) && !tls_is_attached(fd);
    for (int direction = UP; is_comparable && direction < DIRECTIONS; direction++) {
        uint64_t bytes = missing_bytes(sock, direction, seen[direction]);
        if (bytes > 0)
            charge(sock, direction, bytes);
    }
    errno = saved_errno;
}

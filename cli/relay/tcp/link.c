#include "cli/relay/tcp/link.h"

#include <errno.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "cli/relay/trap/nesting.h"
#include "cli/relay/trap/options.h"

// The program's first SYN meets a closed port. It waits on all the same, because it takes only
// packets with this hop limit, which the inner socket's have and the kernel's refusal has not.
#define HOPS 255

// Loopback's own segments are 64 KiB. A window opens only by whole segments, and grows only when
// one arrives, so one that a low limit has left smaller than that would stay shut for good.
#define SEGMENT_BYTES 536

// A write blocks while this much waits in the program's socket.
#define UNSENT_BYTES 4096

// What is paid for and waits for a program that is not reading.
#define INNER_UNSENT_BYTES (128 * 1024)

// Inner sockets share one port and differ in address, in 127.128.0.0/9. A port each would stay
// taken through TIME_WAIT, and a busy program would leave the host none.
#define INNER_NETWORK UINT32_C(0x7f800000)
#define INNER_HOSTS UINT32_C(0x7fffff)
#define BIND_TRIES 64

// In sock_diag's report: the timer that runs while a socket has bytes and no window for them.
#define PROBE_TIMER 4

// Making an inner socket takes a tenth of a short connection's time, so a few are used again.
#define SPARES_MAX 4

static struct spare {
    int inner;
    union address address;
} spares[SPARES_MAX];
static unsigned spare_count;

static uint16_t inner_port;
static uint32_t inner_serial;
static int diagnostics = -1;

static union address inner_address(void)
{
    uint32_t host = INNER_NETWORK | inner_serial++ % INNER_HOSTS;
    return (union address){.v4 = {AF_INET, htons(inner_port), {htonl(host)}, {0}}};
}

static bool can_reach_ipv4_loopback(int program, const struct link *link)
{
    if (link->device > 0)
        return false;
    if (link->program.any.sa_family == AF_INET)
        return true;
    return address_is_wildcard(&link->program) &&
           (socket_get(program, IPPROTO_IPV6, IPV6_V6ONLY) == 0 ||
            socket_set(program, IPPROTO_IPV6, IPV6_V6ONLY, 0));
}

static bool bind_to_loopback(struct link *link, int inner)
{
    for (int i = 0; i < BIND_TRIES; i++) {
        link->relay = inner_address();
        if (bind(inner, &link->relay.any, sizeof link->relay.v4) == 0)
            return true;
    }
    return false;
}

// Here the address is given, so inner sockets share it too. Only this user can join them.
static bool bind_beside_program(struct link *link, int inner, uint16_t port)
{
    address_set_port(&link->relay, port);
    return socket_set(inner, SOL_SOCKET, SO_REUSEPORT, 1) &&
           bind(inner, &link->relay.any, address_size(&link->relay)) == 0 &&
           socket_local_address(inner, &link->relay);
}

static bool note_program_address(struct link *link, int program)
{
    if (!socket_local_address(program, &link->program))
        return false;
    link->is_ipv6 = link->program.any.sa_family == AF_INET6;
    link->program = address_unmapped(&link->program);
    return true;
}

static int get_hops(const struct link *link, int fd)
{
    if (link->relay.any.sa_family == AF_INET)
        return socket_get(fd, IPPROTO_IP, IP_TTL);
    return socket_get(fd, IPPROTO_IPV6, IPV6_UNICAST_HOPS);
}

static bool set_hops(const struct link *link, int fd, int hops)
{
    if (link->relay.any.sa_family == AF_INET)
        return socket_set(fd, IPPROTO_IP, IP_TTL, hops);
    return socket_set(fd, IPPROTO_IPV6, IPV6_UNICAST_HOPS, hops);
}

static bool demand_hops(const struct link *link, int fd, int hops)
{
    if (link->relay.any.sa_family == AF_INET)
        return socket_set(fd, IPPROTO_IP, IP_MINTTL, hops);
    return socket_set(fd, IPPROTO_IPV6, IPV6_MINHOPCOUNT, hops);
}

// Pacing would keep bytes in a socket that has room to send them.
static void send_at_once(int fd)
{
    static const char unpaced[] = "reno";
    socket_set(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, unpaced, sizeof unpaced - 1);
}

static int make_socket(int family)
{
    return socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

// Where the host's default hop limit is the highest, the kernel's refusal would get through. A
// listener then takes the place of the closed port, and drops the program's SYN for its hop limit.
static bool muffle(struct link *link, int program, int inner)
{
    int muffler = link->muffler = make_socket(link->relay.any.sa_family);
    return muffler >= 0 && set_hops(link, program, HOPS - 1) && demand_hops(link, muffler, HOPS) &&
           socket_set(inner, SOL_SOCKET, SO_REUSEPORT, 1) &&
           socket_set(muffler, SOL_SOCKET, SO_REUSEPORT, 1) &&
           bind(muffler, &link->relay.any, address_size(&link->relay)) == 0 &&
           listen(muffler, 0) == 0;
}

// The program shares the socket's O_NONBLOCK, but is stopped in its call meanwhile.
int link_connect_again(const struct link *link, int program)
{
    union address relay = link->is_ipv6 ? address_mapped(&link->relay) : link->relay;
    bool blocks = socket_blocks(program);
    if (blocks)
        ioctl(program, FIONBIO, &(int){1});
    int error = nesting_connect_directly(program, &relay) == 0 ? 0 : errno;
    if (blocks)
        ioctl(program, FIONBIO, &(int){0});
    return error;
}

static bool start_program(struct link *link, int program, bool refuse)
{
    // The program's choices for these have gone to the real connection.
    send_at_once(program);
    socket_set(program, IPPROTO_TCP, TCP_NOTSENT_LOWAT, UNSENT_BYTES);
    options_clear(program, IPPROTO_TCP, TCP_USER_TIMEOUT);
    options_clear(program, IPPROTO_TCP, TCP_FASTOPEN_CONNECT);
    if (!demand_hops(link, program, refuse ? 0 : HOPS))
        return false;
    errno = link_connect_again(link, program);
    return errno == EINPROGRESS && note_program_address(link, program);
}

// `port` is for an inner socket that cannot be on IPv4's loopback.
static int make_inner(struct link *link, int program, bool on_loopback, uint16_t port, bool refuse)
{
    int inner = make_socket(on_loopback ? AF_INET : link->relay.any.sa_family);
    if (inner < 0)
        return -1;
    socket_set(inner, IPPROTO_TCP, TCP_NOTSENT_LOWAT, INNER_UNSENT_BYTES);
    socket_prepare_for_relay(inner);
    send_at_once(inner);
    if (on_loopback ? bind_to_loopback(link, inner) : bind_beside_program(link, inner, port)) {
        bool needs_muffler = get_hops(link, inner) == HOPS;
        link->may_be_reused = on_loopback && !needs_muffler;
        if ((refuse || !needs_muffler || muffle(link, program, inner)) &&
            set_hops(link, inner, HOPS))
            return inner;
    }
    close_and_clear(&inner);
    return -1;
}

static int take_spare(struct link *link)
{
    const struct spare *spare = &spares[--spare_count];
    link->relay = spare->address;
    link->may_be_reused = true;
    return spare->inner;
}

static int start_from(struct link *link, int program, bool on_loopback, uint16_t port, bool refuse)
{
    int inner = on_loopback && spare_count > 0
                    ? take_spare(link)
                    : make_inner(link, program, on_loopback, port, refuse);
    // For a spare too, since a disconnect forgets it.
    if (inner >= 0 && socket_set(inner, IPPROTO_TCP, TCP_MAXSEG, SEGMENT_BYTES) &&
        start_program(link, program, refuse))
        return inner;
    close_and_clear(&link->muffler);
    close_and_clear(&inner);
    return -1;
}

// Two of the program's sockets may share a port, and then cannot share the other end too.
int link_start(struct link *link, int program, const union address *real_local, bool refuse)
{
    link->cookie = socket_cookie(program);
    link->device = socket_get(program, SOL_SOCKET, SO_BINDTOIFINDEX);
    link->relay = address_unmapped(real_local);
    if (!note_program_address(link, program))
        return -1;
    link->shares_port =
        address_port(&link->program) != 0 && socket_get(program, SOL_SOCKET, SO_REUSEPORT) == 1;
    bool on_loopback = can_reach_ipv4_loopback(program, link);
    int inner = start_from(link, program, on_loopback, inner_port, refuse);
    return inner >= 0 || on_loopback ? inner : start_from(link, program, false, 0, refuse);
}

bool link_complete(struct link *link, int inner)
{
    bool has_started = nesting_connect_directly(inner, &link->program) == 0 || errno == EINPROGRESS;
    close_and_clear(&link->muffler);
    return has_started;
}

// The refusal of its first SYN may still be on its way.
void link_stop_waiting(const struct link *link, int program)
{
    if (socket_tcp_state(program) != TCP_SYN_SENT)
        demand_hops(link, program, 0);
}

// It resets a connection, as a close would.
static bool disconnect(int inner)
{
    return nesting_connect_directly(inner, &(union address){.any = {.sa_family = AF_UNSPEC}}) == 0;
}

// A new connect between the same addresses does it. It replaces a TIME_WAIT on its own side. One on
// the other side answers it, and is reset for that. Should anything listen there by now, the hop
// limit keeps the handshake from completing.
void link_erase(const struct link *link, int inner)
{
    if (link->first_to_end == LINK_NEITHER ||
        (link->first_to_end == LINK_PROGRAM && link->shares_port))
        return;
    if (link->first_to_end == LINK_RELAY)
        demand_hops(link, inner, HOPS);
    disconnect(inner);
    nesting_connect_directly(inner, &link->program);
}

void link_close(const struct link *link, int *inner)
{
    if (*inner >= 0 && link->may_be_reused && spare_count < SPARES_MAX && disconnect(*inner) &&
        (link->first_to_end != LINK_RELAY || demand_hops(link, *inner, 0))) {
        spares[spare_count++] = (struct spare){*inner, link->relay};
        *inner = -1;
    }
    close_and_clear(inner);
}

static void copy_host(uint32_t words[4], const union address *address)
{
    if (address->any.sa_family == AF_INET)
        words[0] = address->v4.sin_addr.s_addr;
    else
        memcpy(words, &address->v6.sin6_addr, sizeof address->v6.sin6_addr);
}

// 0 or an errno, which is ENOENT or ESTALE if the socket is gone.
static int look_up(const struct link *link, struct inet_diag_msg *found)
{
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 body;
    } request = {
        .header = {sizeof request, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST, 0, 0},
        .body = {.sdiag_family = link->relay.any.sa_family, .sdiag_protocol = IPPROTO_TCP},
    };
    struct {
        struct nlmsghdr header;
        union {
            struct inet_diag_msg found;
            struct nlmsgerr failure;
        };
    } reply;
    struct inet_diag_sockid *id = &request.body.id;

    id->idiag_sport = htons(address_port(&link->program));
    id->idiag_dport = htons(address_port(&link->relay));
    copy_host(id->idiag_src, &link->program);
    copy_host(id->idiag_dst, &link->relay);
    id->idiag_if = link->device;
    id->idiag_cookie[0] = (uint32_t)link->cookie;
    id->idiag_cookie[1] = (uint32_t)(link->cookie >> 32);
    if (send(diagnostics, &request, sizeof request, 0) < 0 ||
        recv(diagnostics, &reply, sizeof reply, MSG_DONTWAIT) < 0)
        return errno;
    if (reply.header.nlmsg_type == NLMSG_ERROR)
        return -reply.failure.error;
    *found = reply.found;
    return 0;
}

struct link_status link_status(const struct link *link)
{
    struct inet_diag_msg found = {0};
    int error = look_up(link, &found);
    if (error != 0)
        return (struct link_status){.is_held = error != ENOENT && error != ESTALE};
    unsigned ended =
        1U << TCP_FIN_WAIT1 | 1U << TCP_FIN_WAIT2 | 1U << TCP_CLOSING | 1U << TCP_LAST_ACK;
    return (struct link_status){found.idiag_inode != 0,
                                found.idiag_wqueue,
                                found.idiag_rqueue,
                                found.idiag_inode,
                                ended >> found.idiag_state & 1,
                                found.idiag_timer == PROBE_TIMER};
}

static const char *try_a_link(int program, const union address *loopback)
{
    struct link link = {.muffler = -1};
    struct inet_diag_msg found;
    const char *failure = NULL;
    int inner = link_start(&link, program, loopback, false);
    if (inner < 0 || !link_complete(&link, inner))
        failure = "cannot connect over the loopback interface";
    else if ((errno = look_up(&link, &found)) != 0)
        failure = "cannot look sockets up with sock_diag";
    int error = errno;
    link_close(&link, &inner);
    errno = error;
    return failure;
}

const char *links_open(void)
{
    // It stays bound, so that the port is not given to a listener on all addresses.
    int port_holder = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    union address address = inner_address();
    if (port_holder < 0 || bind(port_holder, &address.any, sizeof address.v4) != 0 ||
        !socket_local_address(port_holder, &address))
        return "cannot bind to the loopback interface";
    inner_port = address_port(&address);
    sockets_note_own_namespace(port_holder);
    diagnostics = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    if (diagnostics < 0)
        return "cannot open a sock_diag socket";
    int program = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    const char *failure = try_a_link(program, &address);
    close_and_clear(&program);
    return failure;
}

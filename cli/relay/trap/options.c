#include "cli/relay/trap/options.h"

#include <errno.h>
#include <string.h>

#include "cli/sys/sockets.h"
#include "core/base/base.h"

#define EXPECTED_SLOTS 1024

struct option {
    int level;
    int name;
};

const int options_of_real_socket[] = {
    SO_KEEPALIVE,
    SO_SNDBUF,
    SO_RCVBUF,
    SO_SNDBUFFORCE,
    SO_RCVBUFFORCE,
    SO_PRIORITY,
    SO_MARK,
    SO_BINDTODEVICE,
    SO_DONTROUTE,
    SO_MAX_PACING_RATE,
    SO_PEERNAME,
    SO_BINDTOIFINDEX,
    0,
};

static const struct option kept_by_program[] = {
    {IPPROTO_TCP, TCP_CORK},       {IPPROTO_TCP, TCP_ULP},
    {IPPROTO_TCP, TCP_INQ},        {IPPROTO_TCP, TCP_ZEROCOPY_RECEIVE},
    {IPPROTO_IPV6, IPV6_ADDRFORM},
};

// IP_TOS comes before SO_PRIORITY, which it changes.
static const struct option set_before_connect[] = {
    {IPPROTO_IP, IP_TOS},
    {IPPROTO_IP, IP_TTL},
    {IPPROTO_IP, IP_MINTTL},
    {IPPROTO_IP, IP_OPTIONS},
    {IPPROTO_IP, IP_MTU_DISCOVER},
    {IPPROTO_IP, IP_RECVERR},
    {IPPROTO_IP, IP_FREEBIND},
    {IPPROTO_IP, IP_TRANSPARENT},
    {IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT},
    {IPPROTO_IP, IP_LOCAL_PORT_RANGE},
    {IPPROTO_IPV6, IPV6_V6ONLY},
    {IPPROTO_IPV6, IPV6_TCLASS},
    {IPPROTO_IPV6, IPV6_UNICAST_HOPS},
    {IPPROTO_IPV6, IPV6_MINHOPCOUNT},
    {IPPROTO_IPV6, IPV6_MTU_DISCOVER},
    {IPPROTO_IPV6, IPV6_RECVERR},
    {IPPROTO_IPV6, IPV6_ADDR_PREFERENCES},
    {SOL_SOCKET, SO_KEEPALIVE},
    {SOL_SOCKET, SO_PRIORITY},
    {SOL_SOCKET, SO_DONTROUTE},
    {SOL_SOCKET, SO_MAX_PACING_RATE},
    {IPPROTO_TCP, TCP_NODELAY},
    {IPPROTO_TCP, TCP_MAXSEG},
    {IPPROTO_TCP, TCP_KEEPIDLE},
    {IPPROTO_TCP, TCP_KEEPINTVL},
    {IPPROTO_TCP, TCP_KEEPCNT},
    {IPPROTO_TCP, TCP_SYNCNT},
    {IPPROTO_TCP, TCP_LINGER2},
    {IPPROTO_TCP, TCP_WINDOW_CLAMP},
    {IPPROTO_TCP, TCP_QUICKACK},
    {IPPROTO_TCP, TCP_CONGESTION},
    {IPPROTO_TCP, TCP_THIN_LINEAR_TIMEOUTS},
    {IPPROTO_TCP, TCP_USER_TIMEOUT},
    {IPPROTO_TCP, TCP_NOTSENT_LOWAT},
};

// A helper outside the job may have set these on a socket that it passed in.
static const struct option always_copied[] = {{SOL_SOCKET, SO_MARK},
                                              {SOL_SOCKET, SO_BINDTOIFINDEX}};

// The filter does not stop the calls that set these.
static const struct option copied_with_binding[] = {{SOL_SOCKET, SO_REUSEADDR},
                                                    {SOL_SOCKET, SO_REUSEPORT}};

static const struct option inherited_by_program[] = {
    {SOL_SOCKET, SO_RCVTIMEO},  {SOL_SOCKET, SO_SNDTIMEO},  {SOL_SOCKET, SO_RCVLOWAT},
    {SOL_SOCKET, SO_LINGER},    {SOL_SOCKET, SO_OOBINLINE}, {SOL_SOCKET, SO_ZEROCOPY},
    {SOL_SOCKET, SO_REUSEADDR}, {IPPROTO_TCP, TCP_CORK},    {IPPROTO_TCP, TCP_INQ},
};

static const struct option shaping_datagrams[] = {
    {SOL_SOCKET, SO_BROADCAST},
    {IPPROTO_IP, IP_TOS},
    {IPPROTO_IP, IP_TTL},
    {IPPROTO_IP, IP_MTU_DISCOVER},
    {IPPROTO_IP, IP_MULTICAST_IF},
    {IPPROTO_IP, IP_MULTICAST_TTL},
    {IPPROTO_IP, IP_MULTICAST_LOOP},
    {IPPROTO_IPV6, IPV6_V6ONLY},
    {IPPROTO_IPV6, IPV6_TCLASS},
    {IPPROTO_IPV6, IPV6_UNICAST_HOPS},
    {IPPROTO_IPV6, IPV6_MULTICAST_IF},
    {IPPROTO_IPV6, IPV6_MULTICAST_HOPS},
    {IPPROTO_IPV6, IPV6_MULTICAST_LOOP},
    {IPPROTO_UDP, UDP_SEGMENT},
};

// Comparing every option would take longer than the connect, so only those are compared that the
// job has ever set, on any socket. Names that share a slot only cost a comparison.
static bool expected[EXPECTED_SLOTS];

static bool *slot_of(int level, int name)
{
    return &expected[((unsigned)level * 131 + (unsigned)name) % EXPECTED_SLOTS];
}

void options_expect(int level, int name)
{
    *slot_of(level, name) = true;
}

void options_expect_any(void)
{
    memset(expected, true, sizeof expected);
}

bool options_are_expected(int level, int name)
{
    return *slot_of(level, name);
}

void options_clear(int fd, int level, int name)
{
    if (*slot_of(level, name))
        socket_set(fd, level, name, 0);
}

bool option_is_real(int level, int name)
{
    for (const int *real = options_of_real_socket; level == SOL_SOCKET && *real; real++) {
        if (name == *real)
            return true;
    }
    for (size_t i = 0; i < COUNT_OF(kept_by_program); i++) {
        if (level == kept_by_program[i].level && name == kept_by_program[i].name)
            return false;
    }
    return level == IPPROTO_TCP || level == IPPROTO_IP || level == IPPROTO_IPV6;
}

// Only what differs is set, because setting an option to its default may still pin it.
static void copy_options(const struct option *options, size_t count, int from, int to)
{
    for (const struct option *option = options; option < options + count; option++) {
        char wanted[64] = {0};
        char present[sizeof wanted] = {0};
        socklen_t size = sizeof wanted;
        socklen_t present_size = sizeof present;
        if (getsockopt(from, option->level, option->name, wanted, &size) == 0 &&
            getsockopt(to, option->level, option->name, present, &present_size) == 0 &&
            memcmp(wanted, present, sizeof wanted) != 0)
            setsockopt(to, option->level, option->name, wanted, size);
    }
}

// The kernel reports twice the size that was asked for.
static void copy_buffer_size(int from, int to, int name)
{
    socket_set(to, SOL_SOCKET, name, socket_get(from, SOL_SOCKET, name) / 2);
}

void options_copy_for_connect(int program, int outer)
{
    for (size_t i = 0; i < COUNT_OF(set_before_connect); i++) {
        if (*slot_of(set_before_connect[i].level, set_before_connect[i].name))
            copy_options(&set_before_connect[i], 1, program, outer);
    }
    for (size_t i = 0; i < COUNT_OF(always_copied); i++) {
        if (socket_get(program, always_copied[i].level, always_copied[i].name) != 0)
            copy_options(&always_copied[i], 1, program, outer);
    }
    int locks = socket_get(program, SOL_SOCKET, SO_BUF_LOCK);
    if (locks > 0 && (locks & SEND_BUFFER_LOCKED))
        copy_buffer_size(program, outer, SO_SNDBUF);
    if (locks > 0 && (locks & RECEIVE_BUFFER_LOCKED))
        copy_buffer_size(program, outer, SO_RCVBUF);
}

void options_give_back(int outer, int program)
{
    copy_options(set_before_connect, COUNT_OF(set_before_connect), outer, program);
}

// A failed connect leaves its port in the socket's name, but gives the port up. Only a socket that
// holds one refuses this bind, which takes none.
static bool holds_its_port(int fd, union address name)
{
    int no_port = socket_get(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT);
    address_set_port(&name, 0);
    socket_set(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1);
    bool holds = bind(fd, &name.any, address_size(&name)) != 0;
    socket_set(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, no_port);
    return holds;
}

// The program's socket holds the address, so both allow its reuse for a moment.
bool options_copy_binding(int program, int outer)
{
    union address bound;
    if (!socket_local_address(program, &bound))
        return false;
    if (address_port(&bound) != 0 && !holds_its_port(program, bound))
        address_set_port(&bound, 0);
    if (address_is_wildcard(&bound) && address_port(&bound) == 0)
        return true;
    copy_options(copied_with_binding, COUNT_OF(copied_with_binding), program, outer);
    int reuse = socket_get(program, SOL_SOCKET, SO_REUSEADDR);
    socket_set(program, SOL_SOCKET, SO_REUSEADDR, 1);
    socket_set(outer, SOL_SOCKET, SO_REUSEADDR, 1);
    bool done = bind(outer, &bound.any, address_size(&bound)) == 0;
    int error = errno;
    socket_set(program, SOL_SOCKET, SO_REUSEADDR, reuse);
    socket_set(outer, SOL_SOCKET, SO_REUSEADDR, reuse);
    errno = error;
    return done;
}

void options_copy_for_datagrams(int from, int to)
{
    copy_options(always_copied, COUNT_OF(always_copied), from, to);
    copy_options(shaping_datagrams, COUNT_OF(shaping_datagrams), from, to);
}

void options_copy_for_accept(int listener, int to)
{
    copy_options(inherited_by_program, COUNT_OF(inherited_by_program), listener, to);
}

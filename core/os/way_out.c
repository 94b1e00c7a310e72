#include "core/os/way_out.h"

#include <string.h>
#include <time.h>

#include "core/base/base.h"
#include "core/os/netlink.h"
#include "core/policy/match.h"
#include "core/policy/proxy.h"

#define PROXIES_MAX 32
#define ANSWERS 64
#define ANSWER_LIFE_NS (250 * NS_PER_MS)

static struct proxy proxies[PROXIES_MAX];
static unsigned proxy_count;

// Asking the kernel takes several system calls, so each answer serves until the next tick of a slow
// clock. A word has the answer in its lowest bit, and a hash of the question and the tick above.
static bool remembered(struct span question, int64_t now_ns, bool (*ask)(const char *question))
{
    static _Atomic uint64_t answers[ANSWERS];
    uint32_t hash = span_hash(question);
    uint64_t stamp = (uint64_t)hash << 32 | (uint32_t)(now_ns / ANSWER_LIFE_NS) << 2 | 2;
    uint64_t known = LOAD_RELAXED(&answers[hash % ANSWERS]);
    if ((known | 1) != (stamp | 1)) {
        known = stamp | ask(question.data);
        STORE_RELAXED(&answers[hash % ANSWERS], known);
    }
    return known & 1;
}

static bool is_behind_tunnel(const char *address)
{
    struct kernel_route route;
    struct kernel_device device;
    return netlink_route_to((const uint8_t *)address, &route) && !route.is_local &&
           netlink_device(NULL, route.device, &device) && device.is_tunnel;
}

static bool leads_further(const struct endpoint *endpoint)
{
    struct timespec now = {0};
    for (unsigned i = 0; i < proxy_count; i++)
        if (proxy_is_at(&proxies[i], endpoint))
            return true;
    if (address_is_loopback(endpoint->address))
        return false;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return remembered((struct span){(const char *)endpoint->address, sizeof endpoint->address},
                      now.tv_sec * NS_PER_S + now.tv_nsec, is_behind_tunnel);
}

void way_out_note_variable(const char *entry)
{
    struct proxy proxy;
    if (!proxy_from_variable(entry, &proxy))
        return;
    for (unsigned i = 0; i < proxy_count; i++)
        if (memcmp(&proxies[i], &proxy, sizeof proxy) == 0)
            return;
    // Once there is no room, the last place goes to the newest.
    proxy_count += proxy_count < PROXIES_MAX;
    proxies[proxy_count - 1] = proxy;
}

void way_out_start(char *const *envp)
{
    match_leads_further = leads_further;
    for (; envp != NULL && *envp != NULL; envp++)
        way_out_note_variable(*envp);
}

// `metered` is all zeros if there is no such interface, as when a modem is unplugged. From inside a
// container none of the machine's own can be seen.
static bool passes(const struct kernel_device *way, const struct kernel_device *metered)
{
    if (metered->index == 0)
        return way->is_veth;
    return way->index == metered->index || way->lower == metered->index ||
           way->index == metered->master;
}

// What a VPN's own packets take: the best default route that is no tunnel, or a route to its
// server.
struct underneath {
    const struct kernel_device *metered;
    bool has_default, default_passes, server_passes;
    uint32_t metric;
};

static void consider_route(const struct kernel_route *route, void *context)
{
    struct underneath *search = context;
    struct kernel_device way;
    bool is_to_one_host =
        (route->prefix_bits == 32 || route->prefix_bits == 128) && route->has_gateway;
    if (!route->is_main || (route->prefix_bits != 0 && !is_to_one_host))
        return;
    bool is_known = netlink_device(NULL, route->device, &way);
    bool is_metered = !is_known || passes(&way, search->metered);
    if (is_to_one_host) {
        search->server_passes |= is_metered;
    } else if ((is_metered || !way.is_tunnel) &&
               (!search->has_default || route->metric < search->metric)) {
        search->has_default = true;
        search->default_passes = is_metered;
        search->metric = route->metric;
    }
}

static bool carries_the_tunnel(const struct kernel_device *metered)
{
    bool has_default = false;
    for (int is_ipv6 = 0; is_ipv6 <= 1; is_ipv6++) {
        struct underneath search = {.metered = metered};
        if ((!netlink_each_route(is_ipv6, consider_route, &search) && !is_ipv6) ||
            search.default_passes || search.server_passes)
            return true;
        has_default |= search.has_default;
    }
    return !has_default;
}

// The addresses only stand for the internet in a question to the kernel: nothing is sent to them.
static bool carries_the_internet(const char *name)
{
    static const uint8_t far_away[][16] = {{[10] = 0xff, 0xff, 44, 1, 2, 3},
                                           {0x2a, 0x7f, [15] = 1}};
    struct kernel_device metered;
    bool has_way = false;
    netlink_device(name, 0, &metered);
    for (size_t i = 0; i < COUNT_OF(far_away); i++) {
        struct kernel_route route;
        struct kernel_device way;
        if (!netlink_route_to(far_away[i], &route))
            continue;
        if (!netlink_device(NULL, route.device, &way) || passes(&way, &metered) ||
            ((way.is_tunnel || route.is_local) && carries_the_tunnel(&metered)))
            return true;
        has_way = true;
    }
    return !has_way;
}

bool way_out_is_over(const char *device, int64_t now_ns)
{
    return remembered(span_of(device), now_ns, carries_the_internet);
}

#include "core/os/auto_watch.h"

#include <linux/sockios.h>
#include <string.h>
#include <sys/utsname.h>

#include "core/auto/gauge.h"
#include "core/base/kernel_abi.h"
#include "core/os/bystanders.h"
#include "core/os/kernel.h"
#include "core/os/tcp_info.h"
#include "core/throttle/main_rate.h"
#include "core/throttle/throttle.h"

// This many connections stand for all. One keeps its place while it moves bytes.
#define WATCHED_MAX 16
#define GIVES_WAY_NS (500 * NS_PER_MS)
#define SILENT_NS (3 * NS_PER_S)
#define NAME_LOOK_UP_BYTES 512
#define UNHEARD_NS (500 * NS_PER_MS)
#define RELEASES_PER_S 50
#define ABANDONED_NS (10 * NS_PER_S)

// Any thread names a connection here. The rest belongs to whoever claimed the sweep.
struct watched {
    _Atomic int fd;
    _Atomic unsigned pools;
    _Atomic int64_t moved_ns;
    _Atomic uint32_t calls;
    _Atomic uint32_t pair_bytes; // of two full segments
    _Atomic uint32_t held_bytes; // that TCP has yet to send
    _Atomic bool is_odd;         // the peer answers in the middle of a pair
    uint64_t cookie;             // of the socket that the rest is about: numbers are reused
    uint32_t key;
    _Atomic bool is_loopback;
    struct gauge_reading reading;
};

struct watch_list {
    _Atomic int64_t swept_ns;
    _Atomic uint32_t datagram_bytes; // since the last sweep
    _Atomic unsigned datagram_pools;
    struct watched entries[WATCHED_MAX];
    _Atomic int64_t borrowing_ns; // since when a thread has been using the rest; 0 if none is
    struct bystanders bystanders;
    uint64_t loopback_bytes, bystander_bytes; // fading sums
    bool has_proxy;
};

PLACED_LAST struct watch_list auto_watch_lists[DIRECTIONS];

static bool name_path(struct watched *entry, int fd)
{
    struct endpoint own;
    struct endpoint peer;
    if (!kernel_socket_end(fd, SYS_getsockname, TRANSPORT_TCP, &own) ||
        !kernel_socket_end(fd, SYS_getpeername, TRANSPORT_TCP, &peer))
        return false;
    entry->key = paths_key(own.address, peer.address);
    STORE_RELAXED(&entry->is_loopback, memcmp(own.address, peer.address, sizeof own.address) == 0 ||
                                           address_is_loopback(peer.address));
    return true;
}

static bool is_since_linux_6_16(void)
{
    static _Atomic unsigned version;
    struct utsname system;
    if (LOAD_RELAXED(&version) == 0 && KERNEL(SYS_uname, &system) == 0) {
        unsigned parts[2] = {0, 0};
        const char *at = system.release;
        for (size_t i = 0; i < COUNT_OF(parts); i++, at += *at == '.')
            for (; ascii_is_digit(*at); at++)
                parts[i] = 10 * parts[i] + (unsigned)(*at - '0');
        STORE_RELAXED(&version, 1000 * parts[0] + parts[1]);
    }
    return LOAD_RELAXED(&version) >= 6016;
}

static bool take_sample(struct watched *entry, enum direction direction, struct path_sample *sample)
{
    int fd = LOAD_RELAXED(&entry->fd);
    uint64_t cookie = kernel_socket_cookie(fd);
    struct tcp_sample tcp;
    int queued = 0;
    if (cookie == 0 || !tcp_info_read(fd, &tcp))
        return false;
    KERNEL(SYS_ioctl, fd, direction == UP ? SIOCOUTQ : SIOCINQ, &queued);
    struct gauge_reading reading = gauge_read(&tcp, direction, (uint32_t)queued);
    reading.calls = LOAD_RELAXED(&entry->calls);
    reading.rises_only_when_empty = direction == DOWN && is_since_linux_6_16();
    STORE_RELAXED(&entry->is_odd, reading.is_odd);
    STORE_RELAXED(&entry->pair_bytes, 2 * tcp.send_segment_bytes);
    bool is_known = cookie == entry->cookie;
    if (!is_known && !name_path(entry, fd))
        return false;
    *sample = gauge_sample(is_known ? &entry->reading : NULL, &reading, direction);
    sample->key = entry->key;
    sample->is_loopback = LOAD_RELAXED(&entry->is_loopback);
    entry->cookie = cookie;
    entry->reading = reading;
    return true;
}

static struct auto_rate *state_of(const struct throttle *throttle, unsigned pool,
                                  enum direction direction)
{
    return &throttle->pools[pool].pool_state->auto_pair.way[direction];
}

struct sweep {
    const struct throttle *throttle;
    enum direction direction;
    int64_t now_ns;
    size_t count;
    struct path_sample samples[WATCHED_MAX];
    unsigned pools[WATCHED_MAX];
};

static void add_sample(const struct sweep *sweep, const struct path_sample *sample, unsigned pools)
{
    for (unsigned i = 0; i < sweep->throttle->pool_count; i++)
        if (pools >> i & 1)
            paths_add(&state_of(sweep->throttle, i, sweep->direction)->paths, sample);
}

// The pools in which no member has lately heard from a peer beyond this machine.
static unsigned unheard_pools(const struct sweep *sweep)
{
    unsigned heard = 0, unheard = 0;
    for (size_t i = 0; i < sweep->count; i++)
        if (!sweep->samples[i].is_loopback && sweep->samples[i].bytes >= PATH_IN_USE_BYTES)
            heard |= sweep->pools[i];
    for (unsigned i = 0; i < sweep->throttle->pool_count; i++) {
        if (!main_rate_is_auto(sweep->throttle->pools[i].pool_state, sweep->direction))
            continue;
        struct auto_rate *state = state_of(sweep->throttle, i, sweep->direction);
        if (heard >> i & 1)
            STORE_RELAXED(&state->heard_ns, sweep->now_ns);
        else if ((uint64_t)sweep->now_ns - (uint64_t)LOAD_RELAXED(&state->heard_ns) > UNHEARD_NS)
            unheard |= 1U << i;
    }
    return unheard;
}

// A proxy shows by far connections that move about as much as the job gives it. Its buffers part
// the two for a while, so it takes much less to remain one.
static bool finds_proxy(struct watch_list *list, uint64_t loopback_bytes, uint64_t bystander_bytes)
{
    list->loopback_bytes += loopback_bytes - list->loopback_bytes / 16;
    list->bystander_bytes += bystander_bytes - list->bystander_bytes / 16;
    list->has_proxy = list->bystander_bytes > list->loopback_bytes / (list->has_proxy ? 32 : 4);
    return list->has_proxy;
}

// Returns the pools that go by borrowed round trips, in place of their loopback peers'.
static unsigned borrow(const struct sweep *sweep, struct watch_list *list)
{
    unsigned loopback_pools = 0;
    uint64_t loopback_bytes = 0;
    for (size_t i = 0; i < sweep->count; i++) {
        loopback_pools |= sweep->samples[i].is_loopback ? sweep->pools[i] : 0;
        loopback_bytes += sweep->samples[i].is_loopback ? sweep->samples[i].bytes : 0;
    }
    // A proxy fetches megabytes at a time however slowly it is read, so a download cannot go by it.
    if (sweep->direction == DOWN)
        loopback_pools = 0;
    uint32_t datagram_bytes = atomic_exchange(&list->datagram_bytes, 0);
    unsigned datagram_pools = datagram_bytes >= max_u64(loopback_bytes, NAME_LOOK_UP_BYTES)
                                  ? LOAD_RELAXED(&list->datagram_pools)
                                  : 0;
    unsigned pools = unheard_pools(sweep) & (datagram_pools | loopback_pools);
    int64_t since_ns = atomic_load(&list->borrowing_ns);
    if (pools == 0 || (since_ns != 0 && sweep->now_ns - since_ns < ABANDONED_NS) ||
        !atomic_compare_exchange_strong(&list->borrowing_ns, &since_ns, sweep->now_ns))
        return 0;
    struct path_sample samples[BYSTANDERS_MAX];
    uint64_t sent_bytes = 0;
    size_t count = bystanders_sample(&list->bystanders, samples, &sent_bytes,
                                     sweep->throttle->refiller.platform->now_ns);
    if (loopback_pools == 0 || !finds_proxy(list, loopback_bytes, sent_bytes))
        pools &= datagram_pools;
    atomic_store(&list->borrowing_ns, 0);
    for (size_t i = 0; i < count; i++)
        add_sample(sweep, &samples[i], pools);
    return count > 0 ? pools : 0;
}

// All are looked at, not only the caller's: at a low rate, a connection's next call comes long
// after the answer to its last.
static void sweep_list(const struct throttle *throttle, enum direction direction, int64_t now_ns)
{
    struct sweep sweep = {.throttle = throttle, .direction = direction, .now_ns = now_ns};
    struct watched *entries = auto_watch_lists[direction].entries;
    for (struct watched *entry = entries; entry < entries + WATCHED_MAX; entry++) {
        sweep.pools[sweep.count] = LOAD_RELAXED(&entry->pools);
        sweep.count += sweep.pools[sweep.count] != 0 &&
                       now_ns - LOAD_RELAXED(&entry->moved_ns) <= SILENT_NS &&
                       take_sample(entry, direction, &sweep.samples[sweep.count]);
    }
    gauge_compare(sweep.samples, sweep.count, direction);
    unsigned borrowers = borrow(&sweep, &auto_watch_lists[direction]);
    for (size_t i = 0; i < sweep.count; i++)
        add_sample(&sweep, &sweep.samples[i], sweep.pools[i] & ~borrowers);
}

// NULL if the list has no room for it.
static struct watched *enlist(struct watch_list *list, int fd, unsigned pools, int64_t now_ns)
{
    struct watched *chosen = list->entries;
    bool is_listed = false;
    for (struct watched *entry = chosen; entry < list->entries + WATCHED_MAX && !is_listed;
         entry++) {
        is_listed = LOAD_RELAXED(&entry->fd) == fd;
        if (is_listed || LOAD_RELAXED(&entry->moved_ns) < LOAD_RELAXED(&chosen->moved_ns))
            chosen = entry;
    }
    if (!is_listed && now_ns - LOAD_RELAXED(&chosen->moved_ns) < GIVES_WAY_NS)
        return NULL;
    STORE_RELAXED(&chosen->fd, fd);
    STORE_RELAXED(&chosen->pools, pools);
    ADD_RELAXED(&chosen->calls, 1);
    STORE_RELAXED(&chosen->moved_ns, now_ns);
    return chosen;
}

// What a congestion window has held back leaves later, on top of what other connections are given
// then. Returns how much of it has left since the last send, less what that one has added.
static uint64_t released_bytes(struct watch_list *list, const struct watched *sender)
{
    int64_t released = 0;
    for (struct watched *entry = list->entries; entry < list->entries + WATCHED_MAX; entry++) {
        if (entry != sender && LOAD_RELAXED(&entry->held_bytes) == 0)
            continue;
        int held = 0;
        if (!LOAD_RELAXED(&entry->is_loopback))
            KERNEL(SYS_ioctl, LOAD_RELAXED(&entry->fd), SIOCOUTQNSD, &held);
        int64_t left = (int64_t)atomic_exchange(&entry->held_bytes, (uint32_t)held) - held;
        released += entry == sender ? min_i64(left, 0) : left;
    }
    return (uint64_t)max_i64(released, 0);
}

// Keeps the connections together from sending faster than the rate, even for a moment.
static void avert_burst(struct limiter *limiter, uint64_t sent, uint64_t released)
{
    // More is no burst but a backlog from a higher rate, and its debt would stop the job for long.
    limiter_pay(limiter, min_u64(released, LOAD_RELAXED(&limiter->rate) / RELEASES_PER_S));
    // A pause often follows a short send. Tokens in hand would add to those that gather meanwhile.
    if (sent < AUTO_TURN_BYTES / 2)
        limiter_flush(limiter);
}

void auto_watch(const struct route *route, enum direction direction, int fd, uint64_t bytes)
{
    unsigned pools = route_auto_pools(route, direction);
    if (LIKELY(pools == 0))
        return;
    const struct throttle *throttle = route->throttle;
    struct watch_list *list = &auto_watch_lists[direction];
    int64_t now_ns = route->refiller->platform->now_ns();
    const struct watched *entry = fd >= 0 ? enlist(list, fd, pools, now_ns) : NULL;
    if (fd < 0) {
        ADD_RELAXED(&list->datagram_bytes, (uint32_t)bytes);
        STORE_RELAXED(&list->datagram_pools, pools);
    }
    uint64_t released = entry && direction == UP ? released_bytes(list, entry) : 0;
    int64_t step_ns = AUTO_STEP_NS;
    for (unsigned i = 0; i < throttle->pool_count; i++) {
        if (!(pools >> i & 1))
            continue;
        struct auto_rate *state = state_of(throttle, i, direction);
        step_ns = min_i64(step_ns, auto_rate_step_ns(state));
        if (entry && direction == UP)
            avert_burst(&route->throttle->pools[i].main[UP], bytes, released);
        if (entry)
            auto_rate_count(state, &throttle->pools[i].pool_state->main[direction],
                            LOAD_RELAXED(&entry->is_loopback), bytes);
    }
    int64_t swept_ns = LOAD_RELAXED(&list->swept_ns);
    if (now_ns - swept_ns < step_ns ||
        !atomic_compare_exchange_strong(&list->swept_ns, &swept_ns, now_ns))
        return;
    sweep_list(throttle, direction, now_ns);
    for (unsigned i = 0; i < throttle->pool_count; i++) {
        const struct pool_view *view = &throttle->pools[i];
        if (main_rate_is_auto(view->pool_state, direction))
            auto_rate_step(&view->pool_state->auto_pair, &view->pool_state->main[direction],
                           direction, route->refiller->platform->now_ns);
    }
}

static struct watched *find_upload(int fd)
{
    struct watched *entries = auto_watch_lists[UP].entries;
    for (struct watched *entry = entries; entry < entries + WATCHED_MAX; entry++)
        if (LOAD_RELAXED(&entry->fd) == fd)
            return entry;
    return NULL;
}

static void fit_send(int fd, uint64_t wanted, struct permit *permit)
{
    struct watched *entry = find_upload(fd);
    uint64_t pair_bytes = entry ? LOAD_RELAXED(&entry->pair_bytes) : 0;
    if (pair_bytes == 0 || pair_bytes > AUTO_TURN_BYTES)
        return;
    uint64_t bytes = max_u64(permit->bytes / pair_bytes, 1) * pair_bytes;
    // One more segment puts the peer back in step.
    if (bytes + pair_bytes / 2 <= wanted && atomic_exchange(&entry->is_odd, false))
        bytes += pair_bytes / 2;
    permit->bytes = min_u64(bytes, wanted);
    // As credit, the rest would start another piece at once.
    uint64_t rest = permit->unclaimed - min_u64(permit->unclaimed, permit->bytes);
    const struct chain *chain = flow_chain(permit->flow);
    chain_restore(chain, chain->length, rest);
    permit->unclaimed -= rest;
}

static void fit_receive(int fd, uint64_t wanted, struct permit *permit)
{
    uint64_t unread = (uint64_t)max_i64(kernel_unread_bytes(fd), 0);
    if (unread <= permit->bytes + AUTO_READ_AHEAD_BYTES)
        permit->bytes = min_u64(max_u64(permit->bytes, unread), wanted);
}

void auto_watch_fit(const struct route *route, int fd, uint64_t wanted, struct permit *permit)
{
    if (permit->bytes == 0 || permit->bytes >= wanted)
        return;
    enum direction direction = permit->flow->direction;
    if (LIKELY(route_auto_pools(route, direction) == 0) || permit->quota.pools != 0)
        return;
    if (direction == UP)
        fit_send(fd, wanted, permit);
    else
        fit_receive(fd, wanted, permit);
}

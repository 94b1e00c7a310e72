// Throttles made from variables, and greedy sockets, on a fake clock.
#ifndef TEST_UNIT_THROTTLE_FIXTURE_H
#define TEST_UNIT_THROTTLE_FIXTURE_H

#include "core/os/settings_load.h"
#include "core/throttle/route_permit.h"
#include "core/throttle/throttle.h"
#include "test/core/unit/captured_log.h"
#include "test/support/check.h"

#define SOCKETS_MAX 500
#define CALL_BYTES 16384
#define CALLS_PER_MS 8
#define FULL_SPEED (INT64_C(1000) * CALL_BYTES * CALLS_PER_MS)

#define SETTINGS(...) settings_from((const char *[]){__VA_ARGS__, NULL})
#define CHECK_RATE(actual, expected) CHECK_NEAR(actual, expected, 1)

struct test_socket {
    struct route *route;
    struct flow flow;
    uint64_t moved;
    uint64_t calls; // that moved something
    uint64_t rate;  // over the last `measure`
    bool refused;
    enum peer_role role;
};

static struct test_socket sockets[SOCKETS_MAX];
static int socket_count;
static int64_t clock_ns = 1000 * NS_PER_S;
static int64_t wall_clock_ns;

static inline int64_t read_clock_ns(void)
{
    return clock_ns;
}

static inline int64_t read_wall_clock_ns(void)
{
    return wall_clock_ns;
}

static const struct platform test_platform = {.now_ns = read_clock_ns,
                                              .wall_ns = read_wall_clock_ns};

// Takes assignments without the prefix, but TZ as it is.
static inline struct settings *settings_from(const char **assignments)
{
    char strings[SETTING_COUNT][256];
    char *envp[SETTING_COUNT + 1] = {NULL};
    for (size_t i = 0; assignments[i]; i++) {
        const char *prefix = strncmp(assignments[i], "TZ=", 3) == 0 ? "" : SETTING_PREFIX;
        snprintf(envp[i] = strings[i], sizeof strings[i], "%s%s", prefix, assignments[i]);
    }
    struct settings *settings = arena_map(sizeof *settings);
    struct raw_settings raw;
    char reason[LOG_LINE_MAX];
    struct text why = text_in(reason, sizeof reason);
    settings_gather(&raw, envp);
    settings_load(settings, &raw, &why);
    CHECK_STR(reason, "");
    return settings;
}

static inline struct throttle *throttle_without_pools(const struct settings *settings)
{
    struct throttle *throttle = arena_map(sizeof *throttle);
    throttle_init(throttle, settings, &test_platform);
    return throttle;
}

static inline struct throttle *private_throttle(const struct settings *settings)
{
    struct throttle *throttle = throttle_without_pools(settings);
    CHECK(throttle_add_private_pool(throttle));
    return throttle;
}

static inline struct pool_state *new_pool_state(const struct settings *settings)
{
    struct pool_state *pool_state = arena_map(sizeof *pool_state);
    pool_state_init(pool_state, settings);
    return pool_state;
}

static inline struct throttle *member_of(struct pool_state *pool_state,
                                         const struct settings *settings)
{
    struct throttle *throttle = throttle_without_pools(settings);
    CHECK(throttle_add_shared_pool(throttle, pool_state, &settings->policy));
    return throttle;
}

static inline struct endpoint endpoint_of(const char *typed)
{
    char reason[LOG_LINE_MAX];
    struct text why = text_in(reason, sizeof reason);
    struct endpoint endpoint;
    CHECK(parse_endpoint(span_of(typed), &endpoint, &why));
    return endpoint;
}

static inline bool aim(struct test_socket *socket, const char *peer)
{
    struct endpoint endpoint = endpoint_of(peer);
    return route_aim(socket->route, &socket->flow, &endpoint, socket->role);
}

static inline struct test_socket *open_socket(struct throttle *throttle, enum direction direction,
                                              const char *peer)
{
    CHECK_LT(socket_count, SOCKETS_MAX);
    struct test_socket *socket = &sockets[socket_count++];
    *socket = (struct test_socket){.route = route_open(throttle)};
    flow_init(&socket->flow, &socket->route->chain[direction], direction);
    aim(socket, peer);
    return socket;
}

static inline void close_last_socket(void)
{
    struct test_socket *socket = &sockets[--socket_count];
    flow_cancel(&socket->flow);
    route_close(socket->route);
}

// One call, as a hook makes it. False if it has to wait.
static inline bool make_call(struct test_socket *socket)
{
    struct permit permit;
    socket->refused =
        route_acquire(socket->route, &socket->flow, CALL_BYTES, false, &permit) == QUOTA_SPENT;
    uint64_t bytes = permit.bytes;
    route_settle(socket->route, socket->flow.direction, &permit, bytes);
    socket->moved += bytes;
    socket->calls += bytes > 0;
    return bytes > 0;
}

// A socket that waits does nothing until the refiller funds it.
static inline void run_ms(int64_t duration_ms)
{
    for (int64_t ms = 0; ms < duration_ms; ms++) {
        for (struct test_socket *socket = sockets; socket < sockets + socket_count; socket++) {
            if (socket->route->refiller->next_ns <= clock_ns)
                refiller_step(socket->route->refiller, clock_ns);
            for (int call = 0; call < CALLS_PER_MS; call++)
                if (flow_is_waiting(&socket->flow) || !make_call(socket))
                    break;
        }
        clock_ns += NS_PER_MS;
        wall_clock_ns += NS_PER_MS;
    }
}

// Lets a second pass, then sets each socket's `rate` from the next ten. Returns their sum.
static inline uint64_t measure(void)
{
    uint64_t total = 0;
    run_ms(1000);
    for (int i = 0; i < socket_count; i++)
        sockets[i].rate = sockets[i].moved;
    run_ms(10000);
    for (int i = 0; i < socket_count; i++)
        total += sockets[i].rate = (sockets[i].moved - sockets[i].rate) / 10;
    return total;
}

#endif

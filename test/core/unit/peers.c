// PER_HOST and PER_CLIENT over the processes of a job, and socket limits that change.
#include "test/core/unit/throttle_fixture.h"

#define WORKERS 8
#define PEER "192.0.2.1:1"

static struct job_board board = {.has_peers = 1};
static struct job_record job;
static struct peer_table table;
static struct throttle *workers[WORKERS];

static void start_job(const struct settings *settings)
{
    struct pool_state *pool_state = new_pool_state(settings);
    job_init(&job, &settings->terms, settings->burst);
    for (int i = 0; i < WORKERS; i++) {
        workers[i] = member_of(pool_state, settings);
        CHECK(throttle_set_job(workers[i], &(struct job_home){&job, {.board = &board}, &table}));
    }
}

static struct test_socket *open_as(int worker, enum direction direction, const char *peer,
                                   enum peer_role role)
{
    struct test_socket *socket = &sockets[socket_count++];
    *socket = (struct test_socket){.route = route_open(workers[worker]), .role = role};
    flow_init(&socket->flow, &socket->route->chain[direction], direction);
    aim(socket, peer);
    return socket;
}

TEST(one_host_has_one_limit_over_all_workers)
{
    start_job(SETTINGS("PER_HOST=200kB"));
    for (int i = 0; i < WORKERS; i++)
        open_as(i, UP, PEER, i % 2 ? PEER_IS_CLIENT : PEER_IS_SERVER);
    CHECK_RATE(measure(), 200000);
    CHECK_NEAR(sockets[0].rate, 200000 / WORKERS, 3);
}

TEST(a_client_limit_spares_the_backend_at_the_same_address_and_counts_as_waiting)
{
    start_job(SETTINGS("PER_CLIENT=200kB", "RATE=1MB"));
    for (int i = 0; i < 4; i++)
        open_as(0, UP, PEER, PEER_IS_CLIENT);
    CHECK_RATE(measure(), 200000);
    CHECK_NEAR(workers[0]->pools[0].pool_state->main[UP].waited_ns, 11 * NS_PER_S, 3);
    struct test_socket *backend = open_as(0, UP, PEER, PEER_IS_SERVER);
    CHECK_RATE(measure(), 1000000);
    CHECK_NEAR(backend->rate, 800000, 3);
}

static bool is_limited(enum direction direction, const char *peer)
{
    bool limited =
        chain_rate(flow_chain(&open_as(direction, direction, peer, PEER_ROLE_UNKNOWN)->flow)) !=
        RATE_UNLIMITED;
    close_last_socket();
    return limited;
}

TEST(over_udp_a_client_is_a_port_that_wrote_first)
{
    start_job(SETTINGS("PER_CLIENT=200kB"));
    CHECK(is_limited(DOWN, "udp:192.0.2.1:40000"));
    CHECK(!is_limited(UP, "udp:192.0.2.1:53"));
    for (int minute = 0; minute < 200; minute++, clock_ns += 60 * NS_PER_S) {
        CHECK(is_limited(UP, "udp:192.0.2.1:40000"));
        CHECK(!is_limited(DOWN, "udp:192.0.2.1:53"));
    }
}

TEST(a_silent_udp_client_that_had_the_socket_to_itself_stays_a_client)
{
    start_job(SETTINGS("PER_CLIENT=200kB"));
    CHECK(is_limited(DOWN, "udp:192.0.2.1:40000"));
    struct test_socket *socket = open_as(0, UP, "udp:192.0.2.1:40000", PEER_ROLE_UNKNOWN);
    clock_ns += 1000 * NS_PER_S;
    aim(socket, "udp:192.0.2.2:53");
    aim(socket, "udp:192.0.2.1:40000");
    CHECK_EQ(chain_rate(flow_chain(&socket->flow)), 200000);
}

// Each peer calls on a worker at random, five times in each burst, and takes all that it can.
static void serve_crowd(int count, uint64_t *least, uint64_t *most)
{
    uint64_t *moved = arena_map((size_t)count * sizeof *moved);
    struct prng prng = prng_seeded(1);
    start_job(SETTINGS("PER_CLIENT=1kB", "BURST=5kB"));
    for (int second = 0; second <= 20; second++, clock_ns += NS_PER_S) {
        for (int i = 0; i < count; i++) {
            char peer[32];
            snprintf(peer, sizeof peer, "10.%d.%d.%d:1", i >> 16, i >> 8 & 255, i & 255);
            struct test_socket *socket =
                open_as((int)prng_below(&prng, WORKERS), UP, peer, PEER_IS_CLIENT);
            struct permit permit = flow_take(&socket->flow, CALL_BYTES, false);
            moved[i] += second > 0 ? permit.bytes : 0;
            route_settle(socket->route, UP, &permit, permit.bytes);
            close_last_socket();
        }
    }
    *least = UINT64_MAX, *most = 0;
    for (int i = 0; i < count; i++)
        *least = min_u64(*least, moved[i]), *most = max_u64(*most, moved[i]);
}

TEST(ten_thousand_peers_over_eight_workers_each_get_their_limit)
{
    uint64_t least;
    uint64_t most;
    serve_crowd(10000, &least, &most);
    CHECK_RATE(least, 20000);
    CHECK_RATE(most, 20000);
    struct peer_name name = peer_name_of(0, endpoint_of("10.0.0.7:1").address);
    CHECK_RATE(peer_table_find(&table, &name)->bytes[UP], 25000);
}

TEST(in_a_full_table_peers_share_limits_and_none_gets_more)
{
    uint64_t least;
    uint64_t most;
    serve_crowd(40000, &least, &most);
    CHECK_LT(least, 19000);
    CHECK_RATE(most, 20000);
}

TEST(a_socket_limit_can_be_turned_on_raised_and_turned_off_under_open_sockets)
{
    static const uint64_t rates[] = {10000, 400000, RATE_UNLIMITED};
    for (int limit = 0; limit < SOCKET_LIMITS; limit++) {
        struct flow other;
        start_job(SETTINGS("RATE=1MB", "EXCEPT=lan"));
        struct test_socket *socket = open_as(0, UP, PEER, PEER_IS_CLIENT);
        flow_init(&other, &socket->route->chain[DOWN], DOWN);
        run_ms(100);
        for (size_t i = 0; i < COUNT_OF(rates); i++) {
            job_set_limit(&job, limit, UP, rates[i], clock_ns);
            CHECK_EQ(route_is_stale(socket->route), i == 0);
            if (i == 0)
                socket->route = route_renew(socket->route, &socket->flow, &other);
            CHECK_RATE(measure(), rates[i] > 0 ? rates[i] : 1000000);
        }
        close_last_socket();
    }
}

TEST(a_udp_peer_that_wrote_before_the_limit_was_turned_on_is_a_client)
{
    struct flow other;
    start_job(SETTINGS("RATE=1MB", "EXCEPT=lan"));
    struct test_socket *socket = open_as(0, UP, "udp:192.0.2.1:40000", PEER_ROLE_UNKNOWN);
    flow_init(&other, &socket->route->chain[DOWN], DOWN);
    job_set_limit(&job, PER_CLIENT, UP, 200000, clock_ns);
    socket->route = route_renew(socket->route, &socket->flow, &other);
    CHECK_RATE(measure(), 200000);
    aim(socket, "udp:192.0.2.2:40000");
    CHECK_RATE(measure(), 200000);
}

static uint64_t calls_in_a_second(void)
{
    uint64_t calls = 0;
    for (int i = 0; i < socket_count; i++)
        sockets[i].calls = 0;
    run_ms(1000);
    for (int i = 0; i < socket_count; i++)
        calls += sockets[i].calls;
    return calls;
}

TEST(many_busy_peers_get_their_limits_in_fewer_turns_until_they_are_few_again)
{
    start_job(SETTINGS("PER_CLIENT=100kB"));
    for (int i = 0; i < 500; i++) {
        char peer[32];
        snprintf(peer, sizeof peer, "10.0.%d.%d:1", i >> 8, i & 255);
        open_as(0, UP, peer, PEER_IS_CLIENT);
    }
    measure();
    for (int i = 0; i < socket_count; i++)
        CHECK_NEAR(sockets[i].rate, 100000, 6); // a turn is up to 5% of what is measured
    CHECK_LT(calls_in_a_second(), 4500);
    while (socket_count > 1)
        close_last_socket();
    run_ms(2500);
    CHECK_NEAR(calls_in_a_second(), 100000 / SLICE_WORTHWHILE_BYTES, 5);
}

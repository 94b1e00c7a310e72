#include "test/core/unit/throttle_fixture.h"

#define WAN "192.0.2.1:443"
#define LAN "10.0.0.1:22"

TEST(with_only_a_rate_all_sockets_share_one_route_and_its_shortcut)
{
    struct throttle *throttle = private_throttle(SETTINGS("DOWN=1MB"));
    struct route *route = open_socket(throttle, DOWN, WAN)->route;
    CHECK(open_socket(throttle, DOWN, LAN)->route == route);
    CHECK(!route->needs_peer && !route->counted && !route_has_quota(route, DOWN));
    CHECK(route_shortcut(route, DOWN) == &throttle->pools[0].main[DOWN]);
    CHECK_EQ(route->chain[UP].length, 0);
}

TEST(a_rule_keeps_the_shortcut_but_a_quota_a_timetable_or_a_second_link_does_not)
{
    const char *const others[] = {"QUOTA=1G", "SCHEDULE=00:00,1M", "PER_CONN=1k"};
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        struct throttle *throttle = private_throttle(SETTINGS(others[i], i == 1 ? "UP=" : "UP=1M"));
        CHECK(route_shortcut(open_socket(throttle, UP, WAN)->route, UP) == NULL);
    }
    struct throttle *throttle = private_throttle(SETTINGS("RULES=lan=1M", others[1]));
    CHECK(route_shortcut(open_socket(throttle, UP, LAN)->route, UP) != NULL);
}

TEST(sockets_of_one_rule_share_its_limit_in_place_of_the_main_one)
{
    struct throttle *throttle =
        private_throttle(SETTINGS("RATE=100kB", "RULES=lan=600kB:50kB; :80=off", "EXCEPT=:873"));
    const struct {
        const char *peer;
        enum direction direction;
        uint64_t rate;
    } cases[] = {
        {WAN, UP, 100000},
        {LAN, UP, 300000},
        {"192.168.0.1:80", UP, 300000},
        {LAN, DOWN, 50000},
        {"[::1]:80", UP, FULL_SPEED},
        {"10.0.0.1:873", UP, FULL_SPEED},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        open_socket(throttle, cases[i].direction, cases[i].peer);
    measure();
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        check_case("%zu: %s", i, cases[i].peer);
        CHECK_RATE(sockets[i].rate, cases[i].rate);
    }
}

TEST(a_socket_held_by_its_own_limit_keeps_nothing_from_the_others)
{
    struct throttle *throttle = private_throttle(SETTINGS("RATE=500kB", "PER_CONN=100kB"));
    for (int count = 1; count <= 8; count++) {
        check_case("%d connections", count);
        open_socket(throttle, UP, WAN);
        uint64_t total = measure();
        CHECK_RATE(total, min_u64(500000, 100000 * count));
        for (int i = 0; i < count; i++)
            CHECK_RATE(sockets[i].rate, (double)total / count);
    }
}

TEST(the_connections_of_one_host_share_its_limit_whatever_their_ports)
{
    struct throttle *throttle = private_throttle(SETTINGS("RATE=1MB", "PER_HOST=90kB"));
    const char *const peers[] = {"10.0.0.1:1", "10.0.0.1:2", "udp:[::ffff:10.0.0.1]:3", WAN};
    for (size_t i = 0; i < COUNT_OF(peers); i++)
        open_socket(throttle, DOWN, peers[i]);
    CHECK_RATE(measure(), 180000);
    CHECK_RATE(sockets[0].rate, 30000);
    CHECK_RATE(sockets[3].rate, 90000);
}

TEST(reconnecting_buys_a_host_no_fresh_burst)
{
    struct throttle *throttle = private_throttle(SETTINGS("PER_HOST=1kB", "BURST=100kB"));
    uint64_t moved = 0;
    for (int i = 0; i < 10; i++) {
        struct test_socket *socket = open_socket(throttle, UP, WAN);
        run_ms(100);
        moved += socket->moved;
        close_last_socket();
        run_ms(2900);
        open_socket(throttle, UP, LAN); // may take over an entry that has rested
        close_last_socket();
    }
    CHECK_GT(moved, 125000);
    CHECK_LE(moved, 130000);
}

TEST(idle_peers_leave_the_table_and_busy_ones_stay)
{
    struct throttle *throttle = private_throttle(SETTINGS("PER_HOST=100kB"));
    open_socket(throttle, UP, WAN);
    for (int i = 0; i < 20000; i++) {
        char peer[32];
        snprintf(peer, sizeof peer, "10.0.%d.%d:1", i / 256, i % 256);
        open_socket(throttle, UP, peer);
        run_ms(1);
        close_last_socket();
        CHECK_EQ(peers_count(&throttle->peers), 1);
    }
    run_ms(1000);
    open_socket(throttle, UP, WAN);
    CHECK_EQ(peers_count(&throttle->peers), 1);
    CHECK_RATE(measure(), 100000);
}

TEST(an_exempt_peer_is_free_of_every_limit_and_of_the_quota)
{
    struct throttle *throttle = private_throttle(SETTINGS(
        "RATE=1k", "PER_CONN=1k", "PER_HOST=1k", "QUOTA=1k", "QUOTA_RATE=1", "EXCEPT=lan"));
    open_socket(throttle, UP, LAN);
    CHECK_EQ(measure(), FULL_SPEED);
    CHECK_EQ(quota_left(&throttle->own_pool_state.quota), 1024);
}

TEST(a_datagram_socket_changes_its_chain_only_when_its_peer_has_other_limits)
{
    struct throttle *throttle = private_throttle(SETTINGS("RATE=10kB", "RULES=lan=200kB"));
    struct test_socket *socket = open_socket(throttle, UP, "udp:" WAN);
    run_ms(1001);
    CHECK(!aim(socket, "udp:192.0.2.2:53"));
    CHECK(flow_is_waiting(&socket->flow));
    CHECK(aim(socket, "udp:" LAN));
    CHECK_EQ(throttle->pools[0].main[UP].crowd, 0);
    measure();
    CHECK_RATE(socket->rate, 200000);
}

TEST(jobs_in_a_pool_share_each_rule_but_not_their_limits_for_hosts)
{
    struct settings *settings = SETTINGS("RULES=lan=200kB", "PER_HOST=150kB");
    struct pool_state *pool_state = new_pool_state(settings);
    for (int i = 0; i < 2; i++) {
        struct throttle *member = member_of(pool_state, settings);
        struct job_record *job = arena_map(sizeof *job);
        job_init(job, &settings->terms, settings->burst);
        CHECK(throttle_set_job(member, &(struct job_home){.record = job}));
        open_socket(member, UP, LAN);
        open_socket(member, UP, WAN);
    }
    measure();
    CHECK_RATE(sockets[0].rate + sockets[2].rate, 200000);
    CHECK_RATE(sockets[1].rate + sockets[3].rate, 300000);
    CHECK_EQ(pool_state->rules[0][UP].bytes, sockets[0].moved + sockets[2].moved);
    CHECK_EQ(pool_state->main[UP].bytes, sockets[1].moved + sockets[3].moved);
}

TEST(a_shared_limit_that_began_as_off_can_be_set_later)
{
    struct settings *settings = SETTINGS("RULES=lan=off");
    struct pool_state *pool_state = new_pool_state(settings);
    open_socket(member_of(pool_state, settings), UP, LAN);
    run_ms(10);
    rate_source_set_burst(&pool_state->rules[0][UP], (struct burst){0});
    rate_source_set_rate(&pool_state->rules[0][UP], 50000, clock_ns);
    measure();
    CHECK_RATE(sockets[0].rate, 50000);
}

TEST(an_inner_exception_does_not_free_a_peer_from_the_pool_around_it)
{
    struct settings *outer = SETTINGS("RATE=300kB");
    struct throttle *throttle = private_throttle(SETTINGS("RATE=100kB", "EXCEPT=lan"));
    CHECK(throttle_add_shared_pool(throttle, new_pool_state(outer), &outer->policy));
    open_socket(throttle, UP, WAN);
    open_socket(throttle, UP, LAN);
    CHECK_RATE(measure(), 300000);
    CHECK_RATE(sockets[0].rate, 100000);
}

TEST(after_a_torn_fork_old_and_new_sockets_share_their_hosts_limit)
{
    struct throttle *throttle = private_throttle(SETTINGS("PER_HOST=120kB"));
    open_socket(throttle, UP, LAN);
    open_socket(throttle, UP, "10.0.0.2:1");
    close_last_socket();
    run_ms(100);
    throttle->peers.table = (void *)&clock_ns; // it may not be followed
    throttle_forked(throttle, true);
    make_call(&sockets[0]);
    open_socket(throttle, UP, LAN);
    CHECK_RATE(measure(), 120000);
    close_last_socket();
    open_socket(throttle, UP, LAN);
    CHECK_EQ(peers_count(&throttle->peers), 1);
}

TEST(a_forked_child_keeps_its_limits_even_if_the_tables_were_torn)
{
    for (int torn = 0; torn <= 1; torn++) {
        struct throttle *throttle = private_throttle(
            SETTINGS("RULES=lan=150kB", "PER_CONN=100kB", "PER_HOST=120kB", "STATS=-"));
        open_socket(throttle, UP, "10.0.0.2:1");
        open_socket(throttle, UP, LAN);
        run_ms(1003);
        throttle_forked(throttle, torn);
        CHECK_EQ(throttle->refiller.meter->bytes[UP], 0);
        CHECK_EQ(throttle->own_pool_state.rules[0][UP].bytes, 0);
        close_last_socket();
        make_call(&sockets[0]);
        open_socket(throttle, UP, LAN);
        CHECK_RATE(measure(), 150000);
        close_last_socket();
        close_last_socket();
    }
}

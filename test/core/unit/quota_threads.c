#include "test/core/unit/throttle_fixture.h"

#include <pthread.h>

#define PEER "192.0.2.1:443"
#define THREADS 4

static enum quota_answer take(struct test_socket *socket, uint64_t bytes, bool whole,
                              struct permit *permit)
{
    *permit = flow_borrow(&socket->flow, bytes);
    return route_hold_quota(socket->route, socket->flow.direction, bytes, whole, permit);
}

static void settle(struct test_socket *socket, struct permit *permit, uint64_t used)
{
    route_settle(socket->route, socket->flow.direction, permit, used);
}

TEST(both_directions_of_all_members_stop_at_the_exact_byte_with_one_warning)
{
    struct settings *settings = SETTINGS("QUOTA=1000003", "RATE=1MB", "RULES=lan=off");
    struct pool_state *pool_state = new_pool_state(settings);
    capture_log(LEVEL_WARN);
    open_socket(member_of(pool_state, settings), UP, PEER);
    open_socket(member_of(pool_state, settings), DOWN, PEER);
    run_ms(300);
    open_socket(member_of(pool_state, settings), DOWN, "10.0.0.1:1");
    run_ms(300);
    CHECK_EQ(sockets[0].moved + sockets[1].moved + sockets[2].moved, 1000003);
    CHECK(sockets[0].refused && sockets[1].refused && sockets[2].refused);
    CHECK_STR(captured_log,
              "bwthrottle: the quota of 976.57 KiB is spent; network calls fail from now on\n");
}

TEST(the_quota_rate_starts_when_the_quota_ends)
{
    struct throttle *throttle = private_throttle(SETTINGS("QUOTA=5MB", "QUOTA_RATE=20kB:off"));
    struct test_socket *socket = open_socket(throttle, UP, PEER);
    capture_log(LEVEL_WARN);
    run_ms(1000);
    CHECK_GT(socket->moved, 5000000 + 18000);
    // A burst, which at this rate is one slice, and a slice for the process.
    CHECK_LT(socket->moved, 5000000 + 20000 + 2 * SLICE_WORTHWHILE_BYTES);
    open_socket(throttle, DOWN, PEER);
    measure();
    CHECK_RATE(socket->rate, 20000);
    CHECK_EQ(sockets[1].rate, FULL_SPEED);
    CHECK_EQ(captured_lines, 1);
    CHECK_CONTAINS(captured_log, "up is 20 kB/s and down is unlimited");
}

TEST(a_call_that_waited_for_the_end_of_the_quota_does_not_pass_at_full_size)
{
    struct throttle *throttle = private_throttle(SETTINGS("QUOTA=1MB", "QUOTA_RATE=200kB"));
    struct test_socket *socket = open_socket(throttle, UP, PEER);
    struct permit first;
    struct permit second;
    CHECK_EQ(take(socket, 8000000, false, &first), QUOTA_GRANTED);
    CHECK_EQ(take(socket, 8000000, false, &second), QUOTA_BUSY);
    settle(socket, &first, 1000000);
    CHECK_EQ(take(socket, 8000000, false, &second), QUOTA_GRANTED);
    CHECK_EQ(second.bytes, 10000);
}

TEST(a_quota_rate_never_lifts_a_lower_limit)
{
    open_socket(private_throttle(SETTINGS("QUOTA=1k", "QUOTA_RATE=1MB", "RATE=50kB")), UP, PEER);
    measure();
    CHECK_RATE(sockets[0].rate, 50000);
}

TEST(a_datagram_that_does_not_fit_is_refused_whole_and_a_smaller_one_passes)
{
    struct test_socket *socket = open_socket(private_throttle(SETTINGS("QUOTA=1000")), UP, PEER);
    struct permit permit;
    CHECK_EQ(take(socket, 1001, true, &permit), QUOTA_SPENT);
    CHECK_EQ(take(socket, 1000, true, &permit), QUOTA_GRANTED);
    CHECK_EQ(permit.bytes, 1000);
}

TEST(a_call_waits_for_what_another_may_give_back_but_not_for_ever)
{
    struct test_socket *socket = open_socket(private_throttle(SETTINGS("QUOTA=1000")), UP, PEER);
    struct permit first;
    struct permit second;
    CHECK_EQ(take(socket, 5000, false, &first), QUOTA_GRANTED);
    CHECK_EQ(take(socket, 5000, false, &second), QUOTA_BUSY);
    settle(socket, &first, 400);
    clock_ns += 10 * QUOTA_PATIENCE_NS;
    CHECK_EQ(take(socket, 5000, false, &first), QUOTA_GRANTED);
    CHECK_EQ(first.bytes, 600);
    CHECK_EQ(take(socket, 1, false, &second), QUOTA_BUSY);
    clock_ns += QUOTA_PATIENCE_NS;
    CHECK_EQ(take(socket, 1, false, &second), QUOTA_SPENT);
}

TEST(a_receive_that_waits_leaves_room_for_the_request)
{
    struct throttle *throttle = private_throttle(SETTINGS("QUOTA=1000"));
    struct permit permit;
    CHECK_EQ(take(open_socket(throttle, DOWN, PEER), 65536, false, &permit), QUOTA_GRANTED);
    CHECK_EQ(take(open_socket(throttle, UP, PEER), 100, true, &permit), QUOTA_GRANTED);
}

TEST(of_two_quotas_the_smaller_decides_and_both_are_charged_alike)
{
    struct settings *outer = SETTINGS("QUOTA=30001");
    struct pool_state *pool_state = new_pool_state(outer);
    struct throttle *throttle = private_throttle(SETTINGS("QUOTA=1MB"));
    CHECK(throttle_add_shared_pool(throttle, pool_state, &outer->policy));
    open_socket(throttle, UP, PEER);
    run_ms(10);
    CHECK_EQ(sockets[0].moved, 30001);
    CHECK_EQ(throttle->own_pool_state.quota.taken, 30001);
    CHECK_EQ(throttle->own_pool_state.quota.spent, 30001);
}

TEST(a_hold_is_settled_where_it_was_taken_even_after_the_peer_changed)
{
    struct throttle *throttle = private_throttle(SETTINGS("QUOTA=1000", "EXCEPT=lan"));
    struct test_socket *socket = open_socket(throttle, UP, "udp:" PEER);
    struct permit permit;
    CHECK_EQ(take(socket, 800, true, &permit), QUOTA_GRANTED);
    aim(socket, "udp:10.0.0.1:1");
    settle(socket, &permit, 0);
    CHECK_EQ(throttle->own_pool_state.quota.taken, 0);
}

static void *spend(void *argument)
{
    struct test_socket *socket = argument;
    struct prng prng = prng_seeded((uint64_t)(socket - sockets));
    struct permit permit;
    for (enum quota_answer answer; (answer = take(socket, 100, false, &permit)) != QUOTA_SPENT;) {
        uint64_t used = answer == QUOTA_GRANTED ? prng_between(&prng, 0, permit.bytes) : 0;
        settle(socket, &permit, used);
        socket->moved += used;
    }
    return NULL;
}

TEST(threads_whose_calls_come_up_short_still_stop_at_the_exact_byte)
{
    struct throttle *throttle = private_throttle(SETTINGS("QUOTA=5000011"));
    pthread_t threads[THREADS];
    uint64_t moved = 0;
    for (int i = 0; i < THREADS; i++)
        CHECK_EQ(pthread_create(&threads[i], NULL, spend, open_socket(throttle, i % 2, PEER)), 0);
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        moved += sockets[i].moved;
    }
    CHECK_EQ(moved, 5000011);
}

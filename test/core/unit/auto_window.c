// A download's window under `auto`, one rule at a time. auto_link.c has it on a link.
#include "core/window/auto_window.h"
#include "core/base/limit.h"
#include "test/support/check.h"

#define RATE UINT64_C(1000000)
#define TRIP_US 40000
#define WHOLE_BYTES 40000

static struct auto_window window;
static struct tcp_sample tcp;
static struct auto_pace pace;
static int64_t now_ns;

static void begin(void)
{
    window = (struct auto_window){0};
    tcp = (struct tcp_sample){.least_round_trip_us = TRIP_US,
                              .receive_round_trip_us = TRIP_US,
                              .received_bytes = RATE,
                              .offer_limit_bytes = 65536};
    pace = (struct auto_pace){.rate = RATE, .narrowest_rate = RATE};
    now_ns = NS_PER_S;
}

// The window after three seconds in which the connection had that share of the pool's traffic.
static uint64_t settle(uint64_t percent, uint64_t unread_bytes)
{
    for (int i = 0; i < 60; i++) {
        now_ns += 50 * NS_PER_MS;
        pace.pool_bytes += RATE / 20;
        tcp.received_bytes += RATE / 20 * percent / 100;
        auto_window_look(&window, &tcp, unread_bytes, pace, now_ns);
    }
    return window.flight_bytes;
}

TEST(it_is_a_little_wider_than_the_share_while_the_reader_runs_dry_and_else_narrower)
{
    begin();
    CHECK_NEAR(settle(100, 0), WHOLE_BYTES * 1.1, 2);
    CHECK_NEAR(settle(100, 8000), WHOLE_BYTES * 0.89, 2);
    CHECK_NEAR(settle(50, 0), WHOLE_BYTES * 0.57, 2);
}

TEST(it_follows_a_longer_round_trip_only_if_that_is_no_queue)
{
    begin();
    uint64_t before = settle(100, 0);
    tcp.receive_round_trip_us = 3 * TRIP_US;
    pace.sees_queue = true;
    CHECK_EQ(settle(100, 0), before);
    pace.sees_queue = false;
    CHECK_NEAR(settle(100, 0), 3 * WHOLE_BYTES, 5);
}

TEST(a_narrower_limit_narrows_it)
{
    begin();
    pace.narrowest_rate = RATE / 4;
    CHECK_LE(settle(100, 0), WHOLE_BYTES / 3);
}

TEST(a_connection_that_paused_while_others_went_on_keeps_its_share)
{
    begin();
    uint64_t before = settle(50, 0);
    pace.pool_bytes += 10 * RATE;
    tcp.received_bytes += 3000;
    CHECK_NEAR(auto_window_look(&window, &tcp, 0, pace, now_ns + 10 * NS_PER_S), before, 2);
}

TEST(it_has_room_for_a_full_loopback_segment)
{
    begin();
    tcp.segment_bytes = 65483;
    CHECK_GE(settle(100, 100000), 65483);
}

// Downloads over a model of a link with a deep queue, whose senders fill any window that they get.
#include "core/window/window.h"
#include "simulation.h"

#define DOWNLOADS_MAX 32
#define TRIP_MAX_MS 256
#define SEGMENT_BYTES 1448
#define LINK_RATE 1250000
#define FIRST_WINDOW_BYTES 16384

// The counts are of bytes since the start.
struct download {
    struct window window;
    struct window_plan plan;
    uint64_t offered_until, sent, received, read;
    uint64_t offered_at[TRIP_MAX_MS];
};

static struct {
    struct download downloads[DOWNLOADS_MAX];
    int count;
    uint64_t rate; // bytes a second
    unsigned trip_ms, least_trip_ms, now_ms;
    uint64_t queued_bytes;
    struct sender *reader;
} path;

static void begin(int count, uint64_t limit, uint64_t link_rate, unsigned trip_ms)
{
    begin_world(1);
    add_limit(limit, 0);
    add_process();
    memset(&path, 0, sizeof path);
    path.reader = add_sender(STREAM, 0);
    path.count = count;
    path.rate = link_rate;
    path.trip_ms = path.least_trip_ms = trip_ms;
    for (int i = 0; i < count; i++) {
        window_init(&path.downloads[i].window, count);
        path.downloads[i].plan = (struct window_plan){
            .buffer_size = UINT64_C(2) * FIRST_WINDOW_BYTES, .flight_bytes = FIRST_WINDOW_BYTES};
    }
}

static unsigned queue_ms(void)
{
    return (unsigned)(path.queued_bytes * 1000 / path.rate);
}

static void look(struct download *download)
{
    struct window_facts facts = {
        .tcp = {.least_round_trip_us = path.least_trip_ms * 1000,
                .receive_round_trip_us = (path.trip_ms + queue_ms()) * 1000,
                .received_bytes = download->received,
                .segment_bytes = SEGMENT_BYTES,
                .offered_bytes = (uint32_t)(download->offered_until - download->received),
                .offer_limit_bytes = (uint32_t)download->plan.flight_bytes,
                .has_timestamps = true},
        .now_ns = world.now_ns,
        .rate = chain_rate(&path.reader->chain),
        .unread_bytes = download->received - download->read,
        .buffer_size = download->plan.buffer_size,
        .buffer_used = 2 * (download->received - download->read),
    };
    download->plan = window_look(&download->window, &facts);
    CHECK_GE(download->plan.buffer_size / 2,
             min_u64(download->offered_until - download->read, facts.buffer_size / 2) *
                 (facts.tcp.offered_bytes > 0));
}

static void cross_link(void)
{
    uint64_t queued = 0;
    for (struct download *at = path.downloads; at < path.downloads + path.count; at++) {
        uint64_t room = at->plan.buffer_size / 2;
        at->offered_until = max_u64(at->offered_until,
                                    min_u64(at->read + room, at->received + at->plan.flight_bytes));
        at->offered_at[path.now_ms % TRIP_MAX_MS] = at->offered_until;
        at->sent = max_u64(at->sent, at->offered_at[(path.now_ms - path.trip_ms) % TRIP_MAX_MS]);
        queued += at->sent - at->received;
    }
    uint64_t passing = min_u64(queued, path.rate / 1000);
    path.queued_bytes = queued - passing;
    for (struct download *at = path.downloads; queued && at < path.downloads + path.count; at++)
        at->received += (at->sent - at->received) * passing / queued;
}

// In turns, for as long as there are tokens.
static uint64_t read_all(void)
{
    static int turn;
    uint64_t total = 0;
    for (int empty = 0; empty < path.count; empty++) {
        struct download *download = &path.downloads[turn % path.count];
        uint64_t wanted = min_u64(download->received - download->read, SEGMENT_BYTES);
        uint64_t bytes = chain_take(&path.reader->chain, wanted, TAKE_ALL);
        if (bytes < wanted) {
            for (int i = 0; i < path.count; i++)
                window_note_held(&path.downloads[i].window);
            break;
        }
        turn++;
        download->read += bytes;
        total += bytes;
        empty = bytes > 0 ? -1 : empty;
        if (bytes > 0 &&
            window_note_read(&download->window, &path.reader->chain, bytes, world.now_ns))
            look(download);
    }
    return total;
}

struct outcome {
    uint64_t rate;
    unsigned longest_queue_ms;
};

static struct outcome download_for(unsigned seconds)
{
    struct outcome outcome = {0};
    for (unsigned end_ms = path.now_ms + seconds * 1000; path.now_ms < end_ms; path.now_ms++) {
        world.now_ns += NS_PER_MS;
        cross_link();
        outcome.rate += read_all();
        outcome.longest_queue_ms = (unsigned)max_u64(outcome.longest_queue_ms, queue_ms());
    }
    outcome.rate /= seconds;
    return outcome;
}

static void change_limit(uint64_t rate)
{
    set_rate(world.limits, rate);
    limiter_refresh(path.reader->chain.limiters[0]);
}

TEST(any_number_of_downloads_get_the_rate_and_leave_the_queue_short)
{
    for (int count = 1; count <= DOWNLOADS_MAX; count *= 2) {
        check_case("%d downloads", count);
        begin(count, 1000000, LINK_RATE, 40);
        download_for(3);
        struct outcome outcome = download_for(5);
        CHECK_NEAR(outcome.rate, 1000000, 1);
        CHECK_LE(outcome.longest_queue_ms, 15);
    }
}

TEST(a_raised_limit_is_reached_over_a_long_path)
{
    begin(1, 100000, 1000000000, 200);
    download_for(3);
    change_limit(30000000);
    download_for(3);
    CHECK_NEAR(download_for(3).rate, 30000000, 2);
}

TEST(a_window_follows_a_path_that_grows_longer)
{
    begin(1, 1000000, 100000000, 10);
    download_for(3);
    path.trip_ms = 150;
    download_for(3);
    CHECK_NEAR(download_for(3).rate, 1000000, 2);
}

TEST(a_lowered_limit_narrows_the_window_and_keeps_room_for_what_was_offered)
{
    begin(1, 8000000, 100000000, 40);
    download_for(3);
    CHECK_GT(path.downloads[0].plan.buffer_size, 1000000);
    change_limit(200000);
    CHECK_NEAR(download_for(10).rate, 200000, 2);
    CHECK_LT(path.downloads[0].plan.flight_bytes, 15000);
}

TEST(a_download_that_the_limit_no_longer_holds_goes_back_to_the_kernel)
{
    begin(1, 500000, LINK_RATE, 40);
    download_for(5);
    CHECK(!path.downloads[0].plan.is_last);
    change_limit(50000000);
    download_for(5);
    CHECK(path.downloads[0].plan.is_last);
}

TEST(a_connection_opens_small_where_the_kernels_buffers_would_hold_much_of_a_seconds_rate)
{
    CHECK_EQ(window_opening_bytes(2000000, 1), 0);
    CHECK_GT(window_opening_bytes(500000, 1), 0);
    CHECK_GT(window_opening_bytes(2000000, 4), 0);
    CHECK_GT(window_opening_bytes(1000000, 32), 0);
    CHECK_EQ(window_opening_bytes(1000000000, 32), 0);
    CHECK_EQ(window_opening_bytes(RATE_UNLIMITED, 32), 0);
}

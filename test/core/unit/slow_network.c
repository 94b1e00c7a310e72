// The delay line and the loss model, on a fake clock.
#include "core/base/base.h"
#include "core/network/network_state.h"
#include "core/network/silence.h"
#include "core/network/stream.h"
#include "test/support/check.h"

#define MS NS_PER_MS
#define PERCENT (LOSS_TOTAL / 100)
#define START_NS (1000 * NS_PER_S)
#define CHUNK_BYTES 65536

static struct line_store store;
static struct stream stream;
static struct conditions conditions;
static int64_t now_ns;
static uint64_t sent_bytes;
static uint64_t received_bytes;

static void begin(int64_t latency_ns, int64_t jitter_ns, uint32_t loss_billionths, uint64_t seed)
{
    delay_line_cut(&stream.line, NULL);
    stream_init(&stream, &store, UP, (struct dice){prng_seeded(seed).state});
    conditions =
        (struct conditions){latency_ns, 0, jitter_ns, {loss_billionths, loss_billionths}, false};
    now_ns = START_NS;
    sent_bytes = received_bytes = 0;
}

static char byte_at(uint64_t offset)
{
    return (char)(offset ^ offset >> 8 ^ offset >> 16);
}

// Offers `waiting` bytes, in a piece of at most `most`. Returns how many were taken.
static uint64_t send_some(uint64_t waiting, uint64_t most)
{
    static char data[CHUNK_BYTES];
    size_t size = min_u64(min_u64(waiting, most), stream_room(&stream, &conditions, now_ns));
    if (size == 0)
        return 0;
    for (size_t i = 0; i < size; i++)
        data[i] = byte_at(sent_bytes + i);
    struct offer offer = {data, size, waiting - size, false};
    CHECK_EQ(stream_put(&stream, &conditions, now_ns, offer), size);
    sent_bytes += size;
    return size;
}

static void receive(uint64_t most)
{
    struct iovec parts[4];
    for (unsigned count; most > 0 && (count = stream_arrived(&stream, now_ns, parts, 4)) > 0;) {
        uint64_t before = received_bytes;
        for (unsigned part = 0; part < count; part++) {
            const char *data = parts[part].iov_base;
            for (size_t i = 0; i < parts[part].iov_len && most > 0; i++, most--)
                CHECK(data[i] == byte_at(received_bytes++));
        }
        delay_line_take(&stream.line, received_bytes - before);
    }
}

// Returns the time that they take, where the sender can hand over `piece_bytes` at a time.
static int64_t transfer(uint64_t bytes, uint64_t piece_bytes)
{
    int64_t began_ns = now_ns;
    for (uint64_t end = sent_bytes + bytes;;) {
        receive(UINT64_MAX);
        if (received_bytes == end)
            return now_ns - began_ns;
        while (send_some(end - sent_bytes, piece_bytes) > 0)
            continue;
        int64_t room_ns =
            sent_bytes < end ? stream_room_ns(&stream, &conditions, now_ns) : NEVER_NS;
        now_ns = max_i64(now_ns, min_i64(stream_due_ns(&stream), room_ns));
        CHECK_LT(now_ns, NEVER_NS);
    }
}

TEST(a_byte_takes_half_the_latency_and_not_a_moment_less)
{
    begin(100 * MS, 0, 0, 1);
    send_some(10, 10);
    now_ns += 50 * MS - 1;
    receive(UINT64_MAX);
    CHECK_EQ(received_bytes, 0);
    now_ns++;
    receive(UINT64_MAX);
    CHECK_EQ(received_bytes, 10);
}

TEST(each_way_has_its_own_latency_and_loss)
{
    struct network network = {0};
    CHECK(network_parse_latency(&network, span_of("90ms:10ms"), TEXT_UNHEARD));
    CHECK(network_parse_loss(&network, span_of("0:100%"), TEXT_UNHEARD));
    struct network_state state = {0};
    network_state_write(&state, &network);
    conditions = network_state_read(&state).conditions;
    CHECK_EQ(conditions_delay_ns(&conditions, UP, (struct dice){1}, 0), 90 * MS);
    CHECK_EQ(conditions_delay_ns(&conditions, DOWN, (struct dice){1}, 0), 10 * MS);
    CHECK(!conditions_lose(&conditions, UP, (struct dice){1}, 0));
    CHECK(conditions_lose(&conditions, DOWN, (struct dice){1}, 0));
}

TEST(many_writes_cross_in_the_time_of_one)
{
    begin(100 * MS, 0, 0, 1);
    CHECK_EQ(transfer(10 * SEGMENT_PAYLOAD_BYTES, 100), 50 * MS);
}

TEST(a_new_stream_doubles_its_window_in_each_round_trip)
{
    static const unsigned segments[] = {10, 30, 70, 150};
    for (unsigned rounds = 0; rounds < COUNT_OF(segments); rounds++) {
        uint64_t bytes = (uint64_t)segments[rounds] * SEGMENT_PAYLOAD_BYTES;
        begin(100 * MS, 0, 0, 1);
        CHECK_EQ(transfer(bytes, CHUNK_BYTES), (50 + rounds * 100) * MS);
        begin(100 * MS, 0, 0, 1);
        CHECK_EQ(transfer(bytes + 1, CHUNK_BYTES), (150 + rounds * 100) * MS);
    }
}

TEST(a_link_takes_its_time_over_a_burst)
{
    begin(100 * MS, 0, 0, 1);
    stream.link_rate = 100000;
    CHECK_EQ(transfer(10000, CHUNK_BYTES), 150 * MS);
}

static struct trace trace_of(const char *file)
{
    static uint32_t times_ms[64];
    struct trace trace = {.times_ms = times_ms};
    CHECK(trace_parse(&trace, span_of(file), TEXT_UNHEARD));
    trace.began_ns = START_NS;
    return trace;
}

TEST(a_trace_lets_a_packet_cross_at_each_of_its_times_and_starts_again)
{
    struct trace trace = trace_of("\xef\xbb\xbf# recorded\r\n10\r\n10\r\n\r\n 400 \r\n1000");
    CHECK_EQ(trace.count, 4);
    CHECK_EQ(trace.times_ms[3], 1000);
    begin(0, 0, 0, 1);
    stream.trace = &trace;
    CHECK_EQ(transfer(3000, 700), 10 * MS);
    CHECK_EQ(transfer(1, 1), 390 * MS);
    CHECK_EQ(transfer(1499, 1499), 0);
    CHECK_EQ(transfer(1500 + 60000, CHUNK_BYTES), 10600 * MS);
}

TEST(a_chance_of_a_trace_that_goes_unused_is_lost)
{
    struct trace trace = trace_of("1\n");
    begin(0, 0, 0, 1);
    stream.trace = &trace;
    now_ns += 3600 * NS_PER_S;
    CHECK_EQ(transfer(1500000, CHUNK_BYTES), 999 * MS);
    CHECK_EQ(trace_take_whole(&trace, now_ns, 4000), now_ns + 3 * MS);
}

TEST(a_bad_trace_is_refused_with_its_line)
{
    static const char *const cases[][2] = {{"1\n\n2.5\n", "line 3, \"2.5\": a whole number"},
                                           {"5\r4\r", "line 2, \"4\": it is earlier"},
                                           {"99999999999", "line 1,"},
                                           {"0\n0\n", "it has no time after 0"},
                                           {"", "it has no time after 0"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char buffer[256];
        uint32_t times_ms[16];
        struct text why = text_in(buffer, sizeof buffer);
        CHECK(!trace_parse(&(struct trace){.times_ms = times_ms}, span_of(cases[i][0]), &why));
        CHECK(strstr(buffer, cases[i][1]) == buffer);
    }
}

TEST(a_socket_gives_up_on_a_silent_peer_when_its_options_say)
{
    const int64_t s = NS_PER_S;
    struct silence idle = {.heard_ns = 0, .began_ns = 25 * s, .sent_ns = NEVER_NS};
    struct silence sending = {.heard_ns = 0, .began_ns = 25 * s, .sent_ns = 26 * s};
    struct patience patience = {.idle_ns = 10 * s, .interval_ns = 2 * s, .probes = 3};
    CHECK_EQ(silence_deadline_ns(&idle, &patience), NEVER_NS);
    patience.keeps_alive = true;
    CHECK_EQ(silence_deadline_ns(&idle, &patience), 36 * s);
    CHECK_EQ(silence_deadline_ns(&sending, &patience), NEVER_NS);
    patience.user_timeout_ns = 13 * s;
    CHECK_EQ(silence_deadline_ns(&idle, &patience), 34 * s);
    CHECK_EQ(silence_deadline_ns(&sending, &patience), 39 * s);
    patience.user_timeout_ns = s;
    CHECK_EQ(silence_deadline_ns(&idle, &patience), 32 * s);
}

TEST(jitter_spreads_a_crossing_evenly_over_half_its_range_either_way)
{
    unsigned tenths[10] = {0};
    begin(100 * MS, 40 * MS, 0, 2);
    for (int i = 0; i < 20000; i++) {
        int64_t delay_ns = transfer(1, 1);
        CHECK(delay_ns >= 30 * MS && delay_ns <= 70 * MS);
        tenths[min_i64((delay_ns - 30 * MS) / (4 * MS), 9)]++;
    }
    for (int i = 0; i < 10; i++)
        CHECK_NEAR(tenths[i], 2000, 10);
}

TEST(jitter_beyond_the_latency_never_makes_a_delay_negative)
{
    conditions = (struct conditions){.latency_ns = MS, .jitter_ns = 50 * MS};
    for (uint64_t i = 0; i < 1000; i++)
        CHECK_GE(conditions_delay_ns(&conditions, UP, (struct dice){3}, i), 0);
}

TEST(no_byte_is_lost_or_reordered_however_the_conditions_change)
{
    for (uint64_t seed = 0; seed < 60; seed++) {
        struct prng prng = prng_seeded(seed);
        check_case("seed %u", (unsigned)seed);
        begin(0, 0, 0, seed);
        for (int step = 0; step < 300; step++) {
            if (prng_below(&prng, 20) == 0)
                conditions = (struct conditions){
                    (int64_t)prng_below(&prng, 300 * MS),
                    0,
                    (int64_t)prng_below(&prng, 200 * MS),
                    {(uint32_t)(prng_below(&prng, 2) * prng_below(&prng, 40) * PERCENT),
                     (uint32_t)(prng_below(&prng, 2) * 10 * PERCENT)},
                    prng_below(&prng, 5) == 0};
            send_some(prng_between(&prng, 1, 8000), prng_between(&prng, 1, 8000));
            now_ns += (int64_t)prng_below(&prng, 30 * MS);
            receive(prng_below(&prng, 8000));
        }
        conditions.is_offline = false;
        transfer(1, 1);
        CHECK_EQ(store.used_bytes, 0);
    }
}

TEST(the_end_keeps_its_place_behind_slower_bytes)
{
    begin(1000 * MS, 0, 0, 1);
    send_some(10, 10);
    conditions.latency_ns = 2 * MS;
    stream_end(&stream, &conditions, now_ns);
    CHECK_EQ(stream_due_ns(&stream), START_NS + 500 * MS);
    now_ns += 500 * MS;
    receive(UINT64_MAX);
    CHECK_LE(stream_due_ns(&stream), now_ns);
}

TEST(an_urgent_byte_arrives_alone)
{
    struct iovec parts[4];
    begin(0, 0, 0, 1);
    for (int i = 0; i < 4; i++)
        stream_put(&stream, &conditions, now_ns, (struct offer){"x", 1, 0, i == 2});
    CHECK_EQ(stream_arrived(&stream, now_ns, parts, 4), 2);
    delay_line_take(&stream.line, 2);
    CHECK_EQ(stream_arrived(&stream, now_ns, parts, 4), 1);
    CHECK(stream.line.head->is_urgent);
}

TEST(an_outage_or_a_total_loss_takes_nothing_in)
{
    begin(10 * MS, 0, LOSS_TOTAL, 1);
    CHECK_EQ(stream_room(&stream, &conditions, now_ns), 0);
    conditions = (struct conditions){.is_offline = true};
    CHECK_EQ(stream_room(&stream, &conditions, now_ns), 0);
}

static void fill(struct delay_line *line, uint64_t parcel_bytes)
{
    *line = (struct delay_line){.store = &store};
    for (uint64_t room; (room = delay_line_room(line)) > 0;)
        CHECK(delay_line_add(line, min_u64(room, parcel_bytes), 0) != NULL);
}

TEST(lines_stay_within_the_store_and_none_is_starved)
{
    static struct delay_line lines[100];
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        fill(&lines[i], LINE_MAX_BYTES);
        CHECK_LE(lines[i].used_bytes, LINE_MAX_BYTES);
        CHECK_GT(lines[i].bytes, LINE_MIN_BYTES - 100);
    }
    CHECK_GT(lines[0].bytes, LINE_MAX_BYTES - 100);
    CHECK_LE(store.used_bytes, STORE_MAX_BYTES + COUNT_OF(lines) * LINE_MIN_BYTES);
    for (size_t i = 0; i < COUNT_OF(lines); i++)
        delay_line_cut(&lines[i], NULL);
    CHECK_EQ(store.used_bytes, 0);
}

TEST(tiny_parcels_pay_for_their_own_memory)
{
    struct delay_line line;
    store.used_bytes = STORE_MAX_BYTES;
    fill(&line, 1);
    CHECK_LT(line.bytes, LINE_MIN_BYTES / sizeof(struct parcel));
    delay_line_cut(&line, line.head);
    CHECK_EQ(line.bytes, 1);
    delay_line_take(&line, 1);
    CHECK_EQ(store.used_bytes, STORE_MAX_BYTES);
}

TEST(the_share_that_is_lost_is_the_one_that_was_set)
{
    static const uint32_t shares[] = {PERCENT / 2, 10 * PERCENT, 90 * PERCENT, LOSS_TOTAL};
    for (size_t i = 0; i < COUNT_OF(shares); i++) {
        unsigned lost = 0;
        conditions.loss_billionths[UP] = shares[i];
        for (uint64_t number = 0; number < 1000000; number++)
            lost += conditions_lose(&conditions, UP, (struct dice){prng_seeded(i).state}, number);
        CHECK_NEAR(lost, shares[i] / 1000, 6);
    }
}

TEST(a_lone_message_that_is_lost_waits_for_a_probe_and_then_for_a_timeout)
{
    unsigned once = 0;
    unsigned twice = 0;
    begin(100 * MS, 0, 10 * PERCENT, 4);
    for (int i = 0; i < 40000; i++) {
        int64_t delay_ns = transfer(100, 100);
        CHECK(delay_ns == 50 * MS || delay_ns >= 350 * MS);
        once += delay_ns == 350 * MS;
        twice += delay_ns == 650 * MS;
        now_ns += NS_PER_S;
    }
    CHECK_NEAR(once, 3600, 10);
    CHECK_NEAR(twice, 360, 25);
}

TEST(a_later_message_shows_the_loss_before_the_timeout_does)
{
    begin(20 * MS, 0, 10 * PERCENT, 5);
    while (send_some(100, 100) > 0 && stream_due_ns(&stream) == now_ns + 10 * MS) {
        now_ns += NS_PER_S;
        receive(UINT64_MAX);
    }
    conditions.loss_billionths[UP] = conditions.loss_billionths[DOWN] = 1;
    now_ns += 5 * MS;
    CHECK_EQ(transfer(100, 100), 30 * MS);
}

// Mathis et al. give 1.22 segments a round trip, over the root of the loss. CUBIC keeps to that on
// short paths.
TEST(a_long_transfer_slows_with_the_root_of_the_loss_and_with_the_round_trip)
{
    static const struct {
        int64_t latency_ns;
        uint32_t loss_billionths;
        double root;
    } cases[] = {{10 * MS, PERCENT / 4, 0.05}, {10 * MS, PERCENT, 0.1}, {40 * MS, PERCENT, 0.1}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        check_case("case %zu", i);
        begin(cases[i].latency_ns, 0, cases[i].loss_billionths, 6);
        double rounds = (double)transfer(UINT64_C(30000) * SEGMENT_PAYLOAD_BYTES, CHUNK_BYTES) /
                        (double)cases[i].latency_ns;
        CHECK_NEAR(30000 / rounds, 1.22 / cases[i].root, 30);
    }
}

TEST(a_seed_repeats_a_transfer_however_it_is_sliced)
{
    begin(30 * MS, 0, 3 * PERCENT, 7);
    int64_t whole_ns = transfer(500000, CHUNK_BYTES);
    begin(30 * MS, 0, 3 * PERCENT, 7);
    CHECK_EQ(transfer(500000, 333), whole_ns);
    begin(30 * MS, 0, 3 * PERCENT, 8);
    CHECK_NE(transfer(500000, CHUNK_BYTES), whole_ns);
}

TEST(a_connect_takes_a_round_trip_and_a_second_more_if_either_packet_is_lost)
{
    unsigned at_once = 0;
    unsigned second_try = 0;
    conditions =
        (struct conditions){.latency_ns = 80 * MS, .loss_billionths = {10 * PERCENT, 10 * PERCENT}};
    for (uint64_t i = 0; i < 20000; i++) {
        int64_t time_ns = tcp_model_handshake_ns(&conditions, dice_for((struct dice){9}, i));
        at_once += time_ns == 80 * MS;
        second_try += time_ns == 1080 * MS;
    }
    CHECK_NEAR(at_once, 20000 * 0.81, 2);
    CHECK_NEAR(second_try, 20000 * 0.19 * 0.81, 6);
}

TEST(two_networks_add_their_delays_and_compound_their_losses)
{
    conditions = (struct conditions){10 * MS, 0, MS, {50 * PERCENT, 0}, false};
    conditions_add(&conditions, &(struct conditions){20 * MS, 0, 2 * MS, {50 * PERCENT, 0}, true});
    CHECK_EQ(conditions.latency_ns, 30 * MS);
    CHECK_EQ(conditions.jitter_ns, 3 * MS);
    CHECK_EQ(conditions.loss_billionths[UP], 75 * PERCENT);
    CHECK(conditions.is_offline);
}

TEST(a_stored_network_is_safe_whatever_it_holds)
{
    struct network_state state;
    memset(&state, 0xff, sizeof state);
    struct network network = network_state_read(&state);
    CHECK_EQ(network.conditions.latency_ns, LATENCY_MAX_NS);
    CHECK_EQ(network.conditions.jitter_ns, LATENCY_MAX_NS);
    CHECK_EQ(network.conditions.loss_billionths[DOWN], LOSS_TOTAL);
    CHECK_EQ(network.preset, 0);
}

TEST(a_change_of_a_stored_network_does_not_end_its_outage)
{
    struct network_state state = {0};
    network_state_set_offline(&state, true);
    network_state_write(&state, &(struct network){.is_set = true, .conditions.latency_ns = MS});
    CHECK(network_state_read(&state).conditions.is_offline);
    network_state_write(&state, &(struct network){0});
    CHECK(network_state_is_on(&state));
    network_state_set_offline(&state, false);
    CHECK(!network_state_is_on(&state));
}

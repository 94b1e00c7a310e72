// A link on a fake clock, packet by packet: each way has a queue that drops at its tail and a rate,
// and then comes a delay. On it run `auto` jobs, whose connections keep the kernel's figures, and
// one rival.
#ifndef TEST_CORE_UNIT_SIMULATED_LINK_H
#define TEST_CORE_UNIT_SIMULATED_LINK_H

#include <math.h>

#include "core/auto/auto_rate.h"
#include "core/auto/gauge.h"
#include "core/window/auto_window.h"
#include "test/support/check.h"

#define PACKET 1448
#define TICK_S 0.0005
#define LOCAL_TRIP_S 0.0002
#define FLIGHT_MAX 16384
#define CONNECTIONS_MAX 17
#define RECORDS_PER_S 50
#define RECORDS_MAX (400 * RECORDS_PER_S)
#define BBR_ROUNDS 10
#define ACK_TIMER_S 0.04
#define ACK_BYTES_PER_PACKET 26

struct way {
    double rate; // 0 on a way back that holds nothing up
    double free_s, last_known_s;
    // If set, the first time from `after_s` on at which a packet may leave. `rate` is its average.
    double (*next_chance_s)(double after_s);
};

// Packets whose fate the sender has yet to learn, oldest first.
struct flight {
    bool is_back; // they cross the way back, and their acknowledgements the other
    size_t head, answered, tail;
    struct packet {
        double sent_s, known_s;
        double delivered_before; // the sender's count when it left
        bool is_lost;
    } packets[FLIGHT_MAX];
};

// A download's far end sends all that the window allows. The counts are in packets.
struct receiver {
    size_t acknowledged, edge, congestion_window;
    double arrived_s, looked_s, echoed_s;
    uint64_t read_since_look, buffer_bytes;
    struct auto_window window;
};

struct connection {
    double extra_trip_s; // how much farther its peer is
    bool is_local;       // it does not cross the link
    double rate_cap;     // of a slow peer; 0 for none
    double own_queue_s;  // a delay at its peer that comes and goes
    uint32_t key;
    double next_s;
    double congestion_window, most_in_flight, validated_s; // an upload's, in packets
    bool has_met_queue;
    bool has_mended; // a turn since the last sweep had the chance to put the peer back in step
    size_t unsent, file_packets, turns;
    double held_sent_s; // of a packet that the peer has yet to acknowledge
    bool is_known;
    struct gauge_reading reading, seen;
    struct receiver receiver;
    struct flight flight;
};

enum job_kind {
    UPLOAD,
    DOWNLOAD,
    DOWNLOAD_ON_LINUX_6_1,
};

struct job {
    enum job_kind kind;
    bool is_sending;
    bool is_back;
    size_t file_packets;  // after so many, a connection waits for an answer; 0 for endless
    double think_s;       // if set, the next begins a round trip and up to so much later
    size_t message_turns; // after so many, a turn has a third packet; 0 for never
    bool is_unmeasured;   // only round trips are known, as of a connection beside the job
    double lifetime_s;    // of each connection; 0 for endless
    size_t count, turn;
    double tokens, swept_s, renewed_s;
    struct rate_source source;
    struct auto_pair *pair;
    struct connection connections[CONNECTIONS_MAX];
};

enum rival_kind {
    NO_RIVAL,
    CUBIC,
    BBR
};

struct rival {
    enum rival_kind kind;
    double window, top_window, lost_s; // in packets
    double least_gain; // of the window in a round trip: Linux's, until the first loss
    double rates[BBR_ROUNDS], least_trip_s, round_s, tokens, delivered, best_rate;
    unsigned round, flat_rounds;
    size_t packets;   // that it sends in all; 0 for endless
    bool has_hystart; // a rising delay ends its slow start
    double finished_s;
    struct flight flight;
};

enum sender {
    FIRST,
    SECOND,
    RIVAL,
    SENDERS
};

static struct {
    struct way way, back;
    double trip_s, queue_s, loss, jitter_s;
    double now_s;
    struct auto_pair pairs[2];
    struct prng prng;
    struct job jobs[2];
    struct rival rival;
    double carried[SENDERS];
    double departures_s[FLIGHT_MAX];
    size_t departed, recorded;
    struct record {
        double carried[SENDERS];
        double queued_s;
    } records[RECORDS_MAX];
} sim;

static inline double chance(void)
{
    return (double)prng_below(&sim.prng, 1000000) / 1e6;
}

static inline int64_t sim_now_ns(void)
{
    return NS_PER_S + (int64_t)(sim.now_s * 1e9);
}

static inline void sim_open(double mbit, double trip_ms)
{
    memset(&sim, 0, sizeof sim);
    sim.way.rate = mbit * 1e6 / 8;
    sim.trip_s = trip_ms / 1000;
    sim.queue_s = 0.4;
    sim.prng = prng_seeded(1);
    check_case("%g Mbit, %g ms", mbit, trip_ms);
}

static inline struct job *sim_start_job(enum sender who, size_t count, struct auto_bounds bounds)
{
    struct job *job = &sim.jobs[who];
    job->is_sending = true;
    job->count = count;
    for (size_t i = 0; i < CONNECTIONS_MAX; i++)
        job->connections[i].key = PATH_KEY(0, 0);
    job->pair = &sim.pairs[who];
    rate_source_init(&job->source, RATE_UNLIMITED, (struct burst){0});
    for (enum direction direction = 0; direction < DIRECTIONS; direction++) {
        auto_rate_set_bounds(&job->pair->way[direction], &bounds);
        auto_rate_turn_on(&job->pair->way[direction], &job->source, sim_now_ns());
    }
    return job;
}

static inline enum direction direction_of(const struct job *job)
{
    return job->kind == UPLOAD ? UP : DOWN;
}

static inline struct auto_rate *state_of(const struct job *job)
{
    return &job->pair->way[direction_of(job)];
}

static inline double queued_s(const struct way *way)
{
    return fmax(way->free_s - sim.now_s, 0);
}

static inline void sim_set_rival(enum rival_kind kind)
{
    sim.rival = (struct rival){.kind = kind, .window = 10, .least_trip_s = INFINITY};
    sim.rival.rates[0] = 10 * PACKET / sim.trip_s;
}

static inline struct packet *launch(struct flight *flight, double trip_s)
{
    CHECK_LT(flight->tail - flight->head, FLIGHT_MAX);
    struct packet *packet = &flight->packets[flight->tail++ % FLIGHT_MAX];
    *packet = (struct packet){.sent_s = sim.now_s, .known_s = sim.now_s + trip_s};
    return packet;
}

static inline bool is_full(const struct way *way)
{
    size_t room = (size_t)(sim.queue_s * way->rate / PACKET);
    if (way->next_chance_s)
        return sim.departed >= room &&
               sim.departures_s[(sim.departed - room) % FLIGHT_MAX] > sim.now_s;
    return queued_s(way) > sim.queue_s;
}

// Packets stay in order, so a late one holds up those behind it.
static inline struct packet *cross(struct flight *flight, enum sender who, double extra_s)
{
    struct packet *packet = launch(flight, 0);
    struct way *way = flight->is_back ? &sim.back : &sim.way;
    way->free_s = fmax(way->free_s, sim.now_s);
    packet->is_lost = is_full(way) || chance() < sim.loss;
    if (!packet->is_lost) {
        way->free_s =
            way->next_chance_s ? way->next_chance_s(way->free_s) : way->free_s + PACKET / way->rate;
        sim.departures_s[sim.departed++ % FLIGHT_MAX] = way->free_s;
        sim.carried[who] += PACKET;
    }
    double late_s = sim.jitter_s * (chance() + chance());
    way->last_known_s = fmax(way->last_known_s, way->free_s + sim.trip_s + late_s);
    packet->known_s = way->last_known_s + extra_s;
    return packet;
}

static inline const struct packet *landed(struct flight *flight)
{
    struct way *other = flight->is_back ? &sim.way : &sim.back;
    for (; flight->answered < flight->tail; flight->answered++) {
        struct packet *arrived = &flight->packets[flight->answered % FLIGHT_MAX];
        if (arrived->known_s > sim.now_s)
            break;
        if (other->rate > 0)
            arrived->known_s = other->free_s =
                fmax(other->free_s, arrived->known_s) + ACK_BYTES_PER_PACKET / other->rate;
    }
    const struct packet *packet = &flight->packets[flight->head % FLIGHT_MAX];
    if (flight->head == flight->answered || packet->known_s > sim.now_s)
        return NULL;
    flight->head++;
    return packet;
}

// The peer acknowledges every second packet, and the kernel times the first of the two.
static inline void acknowledge(struct connection *connection)
{
    struct gauge_reading *reading = &connection->reading;
    for (const struct packet *packet; (packet = landed(&connection->flight));) {
        double sent_s = connection->flight.head % 2 == 0 ? connection->held_sent_s : packet->sent_s;
        sent_s = fmax(sent_s, packet->sent_s - ACK_TIMER_S);
        uint32_t trip_us = (uint32_t)((packet->known_s - sent_s) * 1e6);
        connection->held_sent_s = packet->sent_s;
        reading->backlog -= PACKET;
        reading->losses += packet->is_lost;
        reading->bytes += PACKET;
        connection->has_met_queue |= reading->least_us > 0 && trip_us > reading->least_us + 16000;
        if (connection->congestion_window < 2 * connection->most_in_flight)
            connection->congestion_window += connection->has_met_queue ? 0.2 : 1;
        if (packet->is_lost || connection->flight.head % 2 == 1)
            continue;
        reading->updates++;
        reading->smoothed_us =
            reading->smoothed_us ? (7 * reading->smoothed_us + trip_us) / 8 : trip_us;
        reading->least_us =
            reading->least_us ? (uint32_t)min_u64(reading->least_us, trip_us) : trip_us;
    }
}

static inline void sweep(struct job *job)
{
    enum direction direction = direction_of(job);
    struct path_sample samples[CONNECTIONS_MAX];
    job->swept_s = sim.now_s;
    for (size_t i = 0; i < job->count; i++) {
        struct connection *each = &job->connections[i];
        each->reading.rises_only_when_empty = job->kind == DOWNLOAD;
        samples[i] = gauge_sample(each->is_known ? &each->seen : NULL, &each->reading, direction);
        samples[i].key = each->key;
        if (job->is_unmeasured)
            samples[i] = gauge_borrow(samples[i]);
        each->seen = each->reading;
        each->is_known = true;
        each->has_mended = false;
    }
    gauge_compare(samples, job->count, direction);
    for (size_t i = 0; i < job->count; i++)
        paths_add(&state_of(job)->paths, &samples[i]);
    auto_rate_step(job->pair, &job->source, direction, sim_now_ns);
}

// A new connection knows nothing of the round trips before it.
static inline void renew(struct job *job)
{
    job->renewed_s = sim.now_s;
    for (struct connection *each = job->connections; each < job->connections + job->count; each++) {
        each->is_known = false;
        each->reading.smoothed_us = each->reading.least_us = 0;
    }
}

static inline void shake_hands(struct connection *connection)
{
    double far_s = queued_s(&sim.way) + queued_s(&sim.back) + sim.trip_s +
                   connection->extra_trip_s + sim.jitter_s * (chance() + chance());
    connection->reading.least_us = (uint32_t)(1e6 * (connection->is_local ? LOCAL_TRIP_S : far_s));
    connection->reading.smoothed_us = connection->reading.least_us;
}

// A congestion window grows while it is used, and shrinks while a sender uses little of it.
static inline void transmit(struct connection *connection, enum sender who)
{
    struct flight *flight = &connection->flight;
    double extra_s = connection->extra_trip_s + connection->own_queue_s * fmod(sim.now_s / 3, 1);
    double in_flight = (double)(flight->tail - flight->head);
    if (sim.now_s - connection->validated_s > 0.2 + connection->reading.smoothed_us / 1e6) {
        if (connection->congestion_window > 2 * connection->most_in_flight)
            connection->congestion_window =
                (connection->congestion_window + connection->most_in_flight) / 2;
        connection->most_in_flight = in_flight;
        connection->validated_s = sim.now_s;
    }
    connection->congestion_window = fmax(connection->congestion_window, 10);
    while (connection->unsent > 0 && in_flight < connection->congestion_window) {
        in_flight++;
        connection->unsent--;
        if (connection->is_local)
            launch(flight, LOCAL_TRIP_S);
        else
            cross(flight, who, extra_s);
    }
    connection->most_in_flight = fmax(connection->most_in_flight, in_flight);
    connection->reading.is_odd = flight->tail % 2 == 1;
    connection->reading.unsent = (uint32_t)(connection->unsent * PACKET);
}

static inline bool send_turn(struct job *job, enum sender who)
{
    struct connection *connection = &job->connections[job->turn++ % job->count];
    if (connection->reading.backlog == 0 && connection->file_packets >= job->file_packets) {
        connection->file_packets = 0;
        if (job->think_s > 0)
            connection->next_s = sim.now_s + sim.trip_s + job->think_s * chance();
    }
    if (connection->next_s > sim.now_s ||
        (job->file_packets > 0 && connection->file_packets >= job->file_packets) ||
        (double)connection->unsent > 2 * connection->congestion_window + 20)
        return false;
    connection->next_s =
        connection->rate_cap > 0 ? sim.now_s + 2 * PACKET / connection->rate_cap : 0;
    if (connection->reading.least_us == 0)
        shake_hands(connection);
    uint32_t packets =
        job->message_turns > 0 && ++connection->turns % job->message_turns == 0 ? 3 : 2;
    if (packets == 2 && connection->seen.is_odd && !connection->has_mended)
        packets = 3;
    connection->has_mended = true;
    connection->unsent += packets;
    connection->file_packets += packets;
    transmit(connection, who);
    connection->reading.backlog += packets * PACKET;
    job->tokens -= packets * PACKET;
    ADD_RELAXED(&job->source.bytes, packets * PACKET);
    if (sim.now_s - job->swept_s > (double)auto_rate_step_ns(state_of(job)) / 1e9)
        sweep(job);
    return true;
}

// The kernel's timestamps count milliseconds, and only the first echo of each is a sample.
static inline void measure_arrival(const struct job *job, struct connection *connection,
                                   const struct packet *packet)
{
    struct gauge_reading *reading = &connection->reading;
    double stamp_s = floor(packet->sent_s * 1000) / 1000;
    if (stamp_s == connection->receiver.echoed_s)
        return;
    connection->receiver.echoed_s = stamp_s;
    uint32_t trip_us = 1000 * (uint32_t)((packet->known_s - stamp_s) * 1000);
    bool is_new_kernel = job->kind == DOWNLOAD;
    if (reading->smoothed_us == 0 || (is_new_kernel && trip_us < reading->smoothed_us))
        reading->smoothed_us = trip_us;
    else if (!is_new_kernel || reading->backlog == 0)
        reading->smoothed_us = (7 * reading->smoothed_us + trip_us) / 8;
}

static inline void receive(struct job *job, struct connection *connection, enum sender who)
{
    struct gauge_reading *reading = &connection->reading;
    struct receiver *receiver = &connection->receiver;
    struct flight *flight = &connection->flight;
    if (reading->least_us == 0) {
        shake_hands(connection);
        *receiver = (struct receiver){.congestion_window = 10, .buffer_bytes = 65536};
    }
    for (const struct packet *packet; (packet = landed(flight));) {
        reading->losses += packet->is_lost;
        if (packet->is_lost)
            continue;
        measure_arrival(job, connection, packet);
        reading->updates++;
        reading->bytes += PACKET;
        reading->backlog += PACKET;
        receiver->arrived_s = sim.now_s;
        receiver->congestion_window +=
            receiver->congestion_window < 2 * (flight->tail - flight->head + 2);
    }
    if (flight->head - receiver->acknowledged == 1 &&
        sim.now_s - receiver->arrived_s < ACK_TIMER_S && flight->tail > flight->head)
        return;
    receiver->acknowledged = flight->head;
    uint64_t room = receiver->buffer_bytes - min_u64(reading->backlog, receiver->buffer_bytes);
    if (receiver->window.flight_bytes != 0)
        room = min_u64(room, receiver->window.flight_bytes);
    receiver->edge = max_u64(receiver->edge, flight->head + (room + PACKET / 3) / PACKET);
    while (flight->tail < min_u64(receiver->edge, flight->head + receiver->congestion_window))
        cross(flight, who, connection->extra_trip_s);
}

static inline void look(struct job *job, struct connection *connection)
{
    const struct gauge_reading *reading = &connection->reading;
    struct receiver *receiver = &connection->receiver;
    if (sim.now_s - receiver->looked_s < 0.05 || receiver->read_since_look < 2 * PACKET)
        return;
    struct tcp_sample tcp = {.least_round_trip_us = reading->least_us,
                             .receive_round_trip_us = reading->smoothed_us,
                             .received_bytes = reading->bytes,
                             .offer_limit_bytes = 65536};
    struct auto_pace pace = {LOAD_RELAXED(&job->source.rate), RATE_MAX,
                             LOAD_RELAXED(&job->source.bytes), auto_rate_sees_queue(state_of(job))};
    uint64_t flight =
        auto_window_look(&receiver->window, &tcp, reading->backlog, pace, sim_now_ns());
    receiver->buffer_bytes = max_u64(2 * flight + pace.rate / 20 / job->count, 4 * PACKET);
    receiver->looked_s = sim.now_s;
    receiver->read_since_look = 0;
}

// A read takes a little more than its turn if that leaves nothing unread.
static inline bool read_turn(struct job *job)
{
    struct connection *connection = &job->connections[job->turn++ % job->count];
    uint32_t bytes = connection->reading.backlog;
    if (bytes == 0)
        return false;
    if (bytes > AUTO_TURN_BYTES + AUTO_READ_AHEAD_BYTES)
        bytes = AUTO_TURN_BYTES;
    connection->reading.backlog -= bytes;
    connection->reading.calls++;
    connection->receiver.read_since_look += bytes;
    job->tokens -= bytes;
    ADD_RELAXED(&job->source.bytes, bytes);
    if (sim.now_s - job->swept_s > (double)auto_rate_step_ns(state_of(job)) / 1e9)
        sweep(job);
    look(job, connection);
    return true;
}

static inline void run_download(struct job *job, enum sender who)
{
    double rate = (double)LOAD_RELAXED(&job->source.rate);
    job->tokens = fmin(job->tokens + rate * TICK_S, 2 * PACKET + rate * 0.05);
    for (size_t i = 0; i < job->count; i++)
        receive(job, &job->connections[i], who);
    for (size_t refused = 0; job->tokens > 0 && refused < job->count;)
        refused = read_turn(job) ? 0 : refused + 1;
}

static inline void run_upload(struct job *job, enum sender who)
{
    for (size_t i = 0; i < job->count; i++) {
        acknowledge(&job->connections[i]);
        if (job->is_sending || job->connections[i].unsent > 0)
            transmit(&job->connections[i], who);
    }
    if (!job->is_sending)
        return;
    if (job->lifetime_s > 0 && sim.now_s - job->renewed_s > job->lifetime_s)
        renew(job);
    double rate = (double)LOAD_RELAXED(&job->source.rate);
    job->tokens =
        fmin(job->tokens + rate * TICK_S, 2 * PACKET + rate * (job->file_packets ? 0.012 : 0.004));
    for (size_t refused = 0; job->tokens >= 2 * PACKET && refused < job->count;)
        refused = send_turn(job, who) ? 0 : refused + 1;
}

static inline void run_job(struct job *job, enum sender who)
{
    for (size_t i = 0; i < job->count; i++)
        job->connections[i].flight.is_back = job->is_back;
    if (job->kind == UPLOAD)
        run_upload(job, who);
    else if (job->is_sending)
        run_download(job, who);
}

// RFC 9438, with slow start ended by a loss.
static inline void run_cubic(struct rival *rival)
{
    for (const struct packet *packet; (packet = landed(&rival->flight));) {
        if (packet->is_lost && packet->sent_s >= rival->lost_s) {
            rival->top_window = rival->window;
            rival->window = fmax(0.7 * rival->window, 2);
            rival->lost_s = sim.now_s;
            rival->least_gain = 0;
        } else if (rival->has_hystart && rival->top_window == 0 && rival->window > 16 &&
                   packet->known_s - packet->sent_s > 1.125 * sim.trip_s + 0.004) {
            rival->top_window = rival->window;
            rival->lost_s = sim.now_s - cbrt(rival->top_window * 0.75);
            rival->least_gain = 0.05;
        } else if (!packet->is_lost) {
            double time_s = sim.now_s - rival->lost_s - cbrt(rival->top_window * 0.75);
            double goal = rival->top_window + 0.4 * time_s * time_s * time_s;
            double gain = fmax(fmax(goal - rival->window, 0.53) / rival->window, rival->least_gain);
            rival->window += rival->top_window == 0 ? 1 : fmin(gain, 0.5);
        }
    }
    while ((double)(rival->flight.tail - rival->flight.head) < rival->window &&
           (rival->packets == 0 || rival->flight.tail < rival->packets))
        cross(&rival->flight, RIVAL, 0);
    if (rival->flight.head < rival->packets)
        rival->finished_s = sim.now_s;
}

static inline double bbr_rate(const struct rival *rival)
{
    double rate = 0;
    for (int i = 0; i < BBR_ROUNDS; i++)
        rate = fmax(rate, rival->rates[i]);
    return rate;
}

// Version 1: it paces at the best recent rate, probes in one round of eight, and keeps at most two
// round trips' worth under way. Every ten seconds it lets the queue empty.
static inline void run_bbr(struct rival *rival)
{
    for (const struct packet *packet; (packet = landed(&rival->flight));) {
        double trip_s = packet->known_s - packet->sent_s;
        rival->delivered += packet->is_lost ? 0 : PACKET;
        rival->least_trip_s = fmin(rival->least_trip_s, trip_s);
        if (packet->sent_s >= rival->round_s) {
            rival->flat_rounds +=
                rival->flat_rounds >= 3 || bbr_rate(rival) < 1.25 * rival->best_rate;
            rival->best_rate = bbr_rate(rival);
            rival->round_s = sim.now_s;
            rival->rates[++rival->round % BBR_ROUNDS] = 0;
        }
        double *rate = &rival->rates[rival->round % BBR_ROUNDS];
        *rate = fmax(*rate, (rival->delivered - packet->delivered_before) / trip_s);
    }
    unsigned phase = rival->round % 8;
    double gain = rival->flat_rounds < 3 ? 2.89 : phase == 0 ? 1.25 : phase == 1 ? 0.75 : 1;
    double window = 2 * bbr_rate(rival) * fmin(rival->least_trip_s, 2 * sim.trip_s) / PACKET + 8;
    window = fmod(sim.now_s, 10) < 0.2 + 3 * sim.trip_s && rival->round > 50 ? 4 : window;
    rival->tokens = fmin(rival->tokens + gain * bbr_rate(rival) * TICK_S / PACKET, 16);
    while (rival->tokens >= 1 && (double)(rival->flight.tail - rival->flight.head) < window) {
        cross(&rival->flight, RIVAL, 0)->delivered_before = rival->delivered;
        rival->tokens--;
    }
}

static inline void sim_run_until(double time_s)
{
    while (sim.now_s < time_s + TICK_S) {
        if ((double)sim.recorded <= sim.now_s * RECORDS_PER_S) {
            struct record *record = &sim.records[sim.recorded++];
            memcpy(record->carried, sim.carried, sizeof sim.carried);
            record->queued_s = queued_s(&sim.way) + queued_s(&sim.back);
        }
        for (enum sender who = FIRST; who <= SECOND; who++)
            run_job(&sim.jobs[who], who);
        if (sim.rival.kind == CUBIC)
            run_cubic(&sim.rival);
        else if (sim.rival.kind == BBR)
            run_bbr(&sim.rival);
        sim.now_s += TICK_S;
    }
}

// Of the link's present capacity.
static inline double sim_percent(enum sender who, size_t from_s, size_t to_s)
{
    bool is_back = who == RIVAL ? sim.rival.flight.is_back : sim.jobs[who].is_back;
    double bytes = sim.records[to_s * RECORDS_PER_S].carried[who] -
                   sim.records[from_s * RECORDS_PER_S].carried[who];
    return 100 * bytes / (double)(to_s - from_s) / (is_back ? sim.back.rate : sim.way.rate);
}

// How often a neighbour's packet would have waited for longer than `delay_ms`.
static inline double sim_percent_later_than(double delay_ms, size_t from_s, size_t to_s)
{
    size_t late = 0;
    for (size_t i = from_s * RECORDS_PER_S; i < to_s * RECORDS_PER_S; i++)
        late += sim.records[i].queued_s * 1000 > delay_ms;
    return 100 * (double)late / (double)((to_s - from_s) * RECORDS_PER_S);
}

#endif

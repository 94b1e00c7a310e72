#include "core/network/stream.h"

#include <string.h>

#include "core/base/base.h"

// A stream queues for a trace this far ahead, so that a late turn wastes no chance, and with this
// much at a time, so that streams take turns.
#define TRACE_AHEAD_NS (50 * NS_PER_MS)
#define TRACE_TURN_BYTES (UINT64_C(16) * TRACE_PACKET_BYTES)

#define LINK_PARCELS_PER_S 250

enum purpose {
    PURPOSE_LOSS,
    PURPOSE_DELAY,
};

void stream_init(struct stream *stream, struct line_store *store, enum direction way,
                 struct dice dice)
{
    *stream = (struct stream){
        .line.store = store, .delays = dice_for(dice, PURPOSE_DELAY), .end_ns = NEVER_NS};
    tcp_model_init(&stream->model, way, dice_for(dice, PURPOSE_LOSS));
}

// Without either, the real connection's own window is the whole truth.
static bool has_window(const struct conditions *conditions)
{
    return conditions->latency_ns > 0 || conditions_have_loss(conditions);
}

uint64_t stream_room(struct stream *stream, const struct conditions *conditions, int64_t now_ns)
{
    if (conditions_block(conditions))
        return 0;
    uint64_t room = delay_line_room(&stream->line);
    if (stream->trace)
        room = stream->leaves_ns - TRACE_AHEAD_NS <= now_ns ? min_u64(room, TRACE_TURN_BYTES) : 0;
    if (!has_window(conditions))
        return room;
    uint64_t segments = tcp_model_room(&stream->model, conditions, now_ns);
    return min_u64(room, stream->segment_left + segments * SEGMENT_PAYLOAD_BYTES);
}

int64_t stream_room_ns(const struct stream *stream, const struct conditions *conditions,
                       int64_t now_ns)
{
    if (stream->trace && stream->leaves_ns - TRACE_AHEAD_NS > now_ns)
        return stream->leaves_ns - TRACE_AHEAD_NS;
    const struct tcp_model *model = &stream->model;
    bool is_full = has_window(conditions) && model->round_end_ns != 0 &&
                   model->round_segments >= (unsigned)model->window;
    return is_full ? model->round_end_ns : NEVER_NS;
}

static int64_t arrival_ns(const struct stream *stream, const struct conditions *conditions,
                          int64_t now_ns)
{
    return max_i64(
        now_ns + conditions_delay_ns(conditions, stream->model.way, stream->delays, stream->offset),
        stream->first_ns);
}

// How long the next bytes wait for the link. `*size` falls to those that leave together.
static int64_t wait_for_link_ns(struct stream *stream, int64_t now_ns, size_t *size)
{
    uint64_t rate = stream->link_rate;
    if (stream->trace) {
        stream->leaves_ns = trace_take(stream->trace, now_ns, size);
    } else if (rate != RATE_UNLIMITED && rate <= RATE_MAX) {
        *size = min_u64(*size, max_u64(rate / LINK_PARCELS_PER_S, SEGMENT_PAYLOAD_BYTES));
        stream->leaves_ns =
            max_i64(stream->leaves_ns, now_ns) + (int64_t)((uint64_t)*size * NS_PER_S / rate);
    } else {
        stream->leaves_ns = now_ns;
    }
    return stream->leaves_ns - now_ns;
}

// `due_ns` is for bytes that leave now.
static bool add(struct stream *stream, struct offer *offer, size_t size, int64_t now_ns,
                int64_t due_ns)
{
    for (size_t part; (part = size) > 0; size -= part) {
        int64_t wait_ns = wait_for_link_ns(stream, now_ns, &part);
        struct parcel *parcel = delay_line_add(&stream->line, part, due_ns + wait_ns);
        if (!parcel)
            return false;
        memcpy(parcel->data, offer->data, part);
        parcel->is_urgent = offer->is_urgent;
        stream->offset += part;
        offer->data += part;
        offer->size -= part;
    }
    return true;
}

// A segment that gets through shows the gap before it sooner than the timer would.
static void hasten_repair(struct stream *stream, const struct conditions *conditions,
                          int64_t arrives_ns)
{
    struct parcel *lost = stream->line.tail;
    if (lost)
        lost->due_ns =
            min_i64(lost->due_ns, arrives_ns + tcp_model_rtt_ns(&stream->model, conditions));
}

static void start_segment(struct stream *stream, const struct conditions *conditions,
                          int64_t now_ns, uint64_t ready_bytes)
{
    stream->fate = tcp_model_send(&stream->model, conditions, now_ns,
                                  (ready_bytes - 1) / SEGMENT_PAYLOAD_BYTES);
    stream->segment_left = SEGMENT_PAYLOAD_BYTES;
}

// Bytes fill segments however the rate limit has sliced them. A lost segment starts a parcel, and
// those behind it wait in that parcel too.
static void put_in_segments(struct stream *stream, const struct conditions *conditions,
                            int64_t now_ns, struct offer *offer)
{
    int64_t arrives_ns = arrival_ns(stream, conditions, now_ns);
    int64_t due_ns = arrives_ns;
    size_t gathered = 0;
    while (gathered < offer->size) {
        if (stream->segment_left == 0) {
            bool reveals_gap = stream->fate.awaits_timer;
            start_segment(stream, conditions, now_ns, offer->size - gathered + offer->behind_bytes);
            if (reveals_gap && stream->fate.stall_ns == 0)
                hasten_repair(stream, conditions, arrives_ns);
        }
        if (arrives_ns + stream->fate.stall_ns > due_ns) {
            if (gathered > 0 && !add(stream, offer, gathered, now_ns, due_ns))
                return;
            gathered = 0;
            due_ns = arrives_ns + stream->fate.stall_ns;
        }
        size_t size = min_u64(stream->segment_left, offer->size - gathered);
        stream->segment_left -= (uint32_t)size;
        gathered += size;
    }
    add(stream, offer, gathered, now_ns, due_ns);
    // Where none can be lost, small writes share a segment, as Nagle's algorithm has them do.
    if (offer->behind_bytes == 0 && conditions_have_loss(conditions))
        stream->segment_left = 0;
}

size_t stream_put(struct stream *stream, const struct conditions *conditions, int64_t now_ns,
                  struct offer offer)
{
    size_t offered = offer.size;
    if (has_window(conditions)) {
        put_in_segments(stream, conditions, now_ns, &offer);
    } else {
        stream->fate = (struct fate){0};
        add(stream, &offer, offer.size, now_ns, arrival_ns(stream, conditions, now_ns));
    }
    return offered - offer.size;
}

void stream_end(struct stream *stream, const struct conditions *conditions, int64_t now_ns)
{
    stream->end_ns = arrival_ns(stream, conditions, now_ns);
    if (stream->fate.awaits_timer)
        hasten_repair(stream, conditions, stream->end_ns);
}

int64_t stream_end_stalls(struct stream *stream, const struct conditions *before, int64_t now_ns)
{
    int64_t latest_ns = now_ns + tcp_model_timeout_ns(&stream->model, before) + before->latency_ns +
                        before->jitter_ns;
    for (struct parcel *parcel = stream->line.head; parcel; parcel = parcel->next)
        parcel->due_ns = min_i64(parcel->due_ns, latest_ns);
    if (stream->end_ns != NEVER_NS)
        stream->end_ns = min_i64(stream->end_ns, latest_ns);
    stream->first_ns = min_i64(stream->first_ns, latest_ns);
    stream->model.round_end_ns = min_i64(stream->model.round_end_ns, latest_ns);
    stream->fate.stall_ns = min_i64(stream->fate.stall_ns, latest_ns - now_ns);
    return latest_ns;
}

unsigned stream_arrived(const struct stream *stream, int64_t now_ns, struct iovec *parts,
                        unsigned most)
{
    unsigned count = 0;
    for (struct parcel *parcel = stream->line.head;
         parcel && parcel->due_ns <= now_ns && count < most && !(parcel->is_urgent && count > 0);
         parcel = parcel->next) {
        parts[count++] =
            (struct iovec){parcel->data + parcel->taken_bytes, parcel->size - parcel->taken_bytes};
        if (parcel->is_urgent)
            break;
    }
    return count;
}

// One direction of a TCP connection on a slow network: its bytes, and then its end.
//
// Conditions may change at any call. What is already on its way keeps its time, but for
// stream_end_stalls.
#ifndef CORE_NETWORK_STREAM_H
#define CORE_NETWORK_STREAM_H

#include <sys/uio.h>

#include "core/network/delay_line.h"
#include "core/network/tcp_model.h"
#include "core/network/trace.h"

struct stream {
    struct delay_line line;
    struct tcp_model model;
    struct dice delays;
    uint64_t offset;       // of the next byte
    int64_t first_ns;      // nothing arrives before this
    int64_t end_ns;        // when its end does, or NEVER_NS
    uint32_t segment_left; // what the latest segment can still take
    struct fate fate;      // of that segment

    // The link that its bytes leave by, one after the other. Its owner sets one of these, or none.
    struct trace *trace;
    uint64_t link_rate;
    int64_t leaves_ns; // when the latest of them does
};

// Bytes as the sender has them.
struct offer {
    const char *data;
    size_t size;
    uint64_t behind_bytes; // that wait to be offered next
    bool is_urgent;
};

void stream_init(struct stream *stream, struct line_store *store, enum direction way,
                 struct dice dice);

// How many bytes it takes now.
uint64_t stream_room(struct stream *stream, const struct conditions *conditions, int64_t now_ns);

// Right after stream_room, with no more than that. It takes fewer only without memory.
size_t stream_put(struct stream *stream, const struct conditions *conditions, int64_t now_ns,
                  struct offer offer);

void stream_end(struct stream *stream, const struct conditions *conditions, int64_t now_ns);

// The loss has fallen from that of `before`. A stall was drawn whole when it began, so each now
// ends with one more try. Returns when that arrives.
int64_t stream_end_stalls(struct stream *stream, const struct conditions *before, int64_t now_ns);

// Points up to `most` parts at what has arrived, and returns their number. An urgent byte comes
// alone. delay_line_take then drops what was used.
unsigned stream_arrived(const struct stream *stream, int64_t now_ns, struct iovec *parts,
                        unsigned most);

// When the next byte arrives, or else the end.
static inline int64_t stream_due_ns(const struct stream *stream)
{
    return stream->line.head ? stream->line.head->due_ns : stream->end_ns;
}

// When time alone makes room, or NEVER_NS.
int64_t stream_room_ns(const struct stream *stream, const struct conditions *conditions,
                       int64_t now_ns);

#endif

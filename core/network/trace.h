// A recorded link, in mahimahi's format. Each line is a time in milliseconds at which one packet
// may cross. A chance that goes unused is lost, and the recording starts again after its last time.
#ifndef CORE_NETWORK_TRACE_H
#define CORE_NETWORK_TRACE_H

#include "core/base/limit.h"
#include "core/base/span.h"
#include "core/base/text.h"

#define TRACE_PACKET_BYTES 1500
#define TRACE_FILE_MAX_BYTES ((size_t)64 << 20)

// All that crosses it shares it, in the order of asking.
struct trace {
    uint32_t *times_ms; // they never fall, and the last is not 0
    size_t count;
    int64_t began_ns;
    uint64_t chance;     // the first that is not used up, counted through every repetition
    uint32_t used_bytes; // of that one
};

// The most times that the file can hold.
static inline size_t trace_room_for(struct span file)
{
    return file.length / 2 + 1;
}

// `trace->times_ms` has that room. A refusal names its line.
bool trace_parse(struct trace *trace, struct span file, struct text *why);

// Takes the next free moment from `now_ns` on, and returns it. `*bytes` falls to what crosses then.
int64_t trace_take(struct trace *trace, int64_t now_ns, size_t *bytes);

// For what cannot be split: when the last of it crosses.
int64_t trace_take_whole(struct trace *trace, int64_t now_ns, size_t bytes);

#endif

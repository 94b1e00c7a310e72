// What follows a number: "k", "MiB/s", "Mbps", "ms".
#ifndef CORE_POLICY_UNIT_H
#define CORE_POLICY_UNIT_H

#include "core/base/span.h"

#include <stdint.h>

enum unit_kind {
    UNIT_UNKNOWN,
    UNIT_BYTES,
    UNIT_BITS,
    UNIT_BITS_OR_BYTES,
};

struct unit {
    enum unit_kind kind;
    uint64_t multiple; // of a byte or a bit
    char prefix[3];    // as it is usually written: "", "k", "M", "Mi"
    bool is_rate;      // it ended in "ps"
};

// Removes a trailing "/s" in any of its spellings.
struct span without_per_second(struct span typed);

// An empty span is one byte.
struct unit unit_of_data(struct span typed);

// Nanoseconds, or 0 for what is no unit of time.
uint64_t unit_of_time(struct span typed);

#endif

// What `set` gave a kept pool, and the text of its file (docs/design/formats.md). Its quota
// is in a cap's file, with the count.
#ifndef CORE_CAP_KEPT_H
#define CORE_CAP_KEPT_H

#include "core/base/limit.h"
#include "core/cap/stored_text.h"

// All zeros is no limit.
struct kept_limits {
    uint64_t rate[DIRECTIONS]; // may be RATE_AUTO or RATE_PAUSED
    struct burst burst;
    struct auto_bounds auto_bounds;
    uint64_t socket_rate[SOCKET_LIMITS][DIRECTIONS];
    uint64_t is_paused;
    // As in struct network_state.
    uint64_t network_flags, preset, latency_ns, jitter_ns, loss_billionths, seed;
    uint64_t loss_down_billionths, lean_ns, fault, spared_billionths;
};

void kept_limits_spell(const struct kept_limits *limits, struct text *text);

// Returns 0, STORE_DAMAGED or STORE_TOO_NEW.
int kept_limits_parse(struct kept_limits *limits, struct span file);

#endif

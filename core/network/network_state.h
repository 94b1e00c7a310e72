// A pool's slow network, where its members and bwthrottlectl can reach it.
#ifndef CORE_NETWORK_NETWORK_STATE_H
#define CORE_NETWORK_NETWORK_STATE_H

#include "core/base/base.h"
#include "core/network/network.h"

// The bits of `flags`.
#define NETWORK_IS_SET 1U
#define NETWORK_IS_OFFLINE 2U
#define NETWORK_HAS_SEED 4U
#define NETWORK_HAS_RULES 8U
#define NETWORK_LOSS_IS_APART 16U

// Part of the shared pool's stored layout: alike for 32-bit and 64-bit programs, and safe whatever
// it holds. All zeros is none. Each word stands alone, so a reader may see a change half made.
struct network_state {
    _Alignas(8) _Atomic uint32_t flags;
    _Atomic uint32_t preset;
    _Atomic uint64_t latency_ns;
    _Atomic uint64_t jitter_ns;
    _Atomic uint64_t seed;
    _Atomic uint32_t loss_billionths;
    _Atomic uint32_t loss_down_billionths; // with NETWORK_LOSS_IS_APART
    _Atomic int64_t lean_ns;
    _Atomic uint64_t fault;
    _Atomic uint32_t spared_billionths;
    uint32_t reserved;
};

static inline bool network_state_is_on(const struct network_state *state)
{
    return (LOAD_RELAXED(&state->flags) &
            (NETWORK_IS_SET | NETWORK_IS_OFFLINE | NETWORK_HAS_RULES)) != 0;
}

struct network network_state_read(const struct network_state *state);

// It leaves an outage as it is.
void network_state_write(struct network_state *state, const struct network *network);

void network_state_set_offline(struct network_state *state, bool is_offline);
void network_state_note_rules(struct network_state *state, bool has_rules);

#endif

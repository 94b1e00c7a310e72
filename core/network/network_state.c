#include "core/network/network_state.h"

_Static_assert(sizeof(struct network_state) == 64 && offsetof(struct network_state, seed) == 24,
               "the shared pool's layout depends on it");

static uint32_t read_share(const _Atomic uint32_t *word)
{
    return (uint32_t)min_u64(LOAD_RELAXED(word), LOSS_TOTAL);
}

struct network network_state_read(const struct network_state *state)
{
    uint32_t flags = atomic_load(&state->flags);
    uint32_t preset = LOAD_RELAXED(&state->preset);
    struct network network = {.conditions.is_offline = flags & NETWORK_IS_OFFLINE,
                              .is_set = flags & NETWORK_IS_SET,
                              .has_seed = flags & NETWORK_HAS_SEED,
                              .has_rules = flags & NETWORK_HAS_RULES,
                              .seed = LOAD_RELAXED(&state->seed),
                              .spared_billionths = read_share(&state->spared_billionths)};
    if (!network.is_set)
        return network;
    struct conditions *conditions = &network.conditions;
    network.preset = preset <= PRESET_COUNT ? preset : 0;
    conditions->latency_ns = (int64_t)min_u64(LOAD_RELAXED(&state->latency_ns), LATENCY_MAX_NS);
    conditions->jitter_ns = (int64_t)min_u64(LOAD_RELAXED(&state->jitter_ns), LATENCY_MAX_NS);
    conditions->lean_ns = max_i64(min_i64(LOAD_RELAXED(&state->lean_ns), conditions->latency_ns),
                                  -conditions->latency_ns);
    conditions->loss_billionths[UP] = read_share(&state->loss_billionths);
    conditions->loss_billionths[DOWN] = read_share(
        flags & NETWORK_LOSS_IS_APART ? &state->loss_down_billionths : &state->loss_billionths);
    network.fault = fault_unpack(LOAD_RELAXED(&state->fault));
    return network;
}

static void set_flag(struct network_state *state, uint32_t flag, bool is_on)
{
    if (is_on)
        atomic_fetch_or(&state->flags, flag);
    else
        atomic_fetch_and(&state->flags, ~flag);
}

void network_state_write(struct network_state *state, const struct network *network)
{
    const uint32_t *loss = network->conditions.loss_billionths;
    STORE_RELAXED(&state->preset, network->preset);
    STORE_RELAXED(&state->latency_ns, (uint64_t)network->conditions.latency_ns);
    STORE_RELAXED(&state->jitter_ns, (uint64_t)network->conditions.jitter_ns);
    STORE_RELAXED(&state->loss_billionths, loss[UP]);
    STORE_RELAXED(&state->loss_down_billionths, loss[DOWN]);
    STORE_RELAXED(&state->lean_ns, network->conditions.lean_ns);
    STORE_RELAXED(&state->spared_billionths, network->spared_billionths);
    STORE_RELAXED(&state->fault, fault_pack(network->fault));
    set_flag(state, NETWORK_LOSS_IS_APART, loss[UP] != loss[DOWN]);
    if (network->has_rules)
        network_state_note_rules(state, true);
    STORE_RELAXED(&state->seed, network->seed);
    set_flag(state, NETWORK_HAS_SEED, network->has_seed);
    set_flag(state, NETWORK_IS_SET, network->is_set);
}

void network_state_set_offline(struct network_state *state, bool is_offline)
{
    set_flag(state, NETWORK_IS_OFFLINE, is_offline);
}

void network_state_note_rules(struct network_state *state, bool has_rules)
{
    set_flag(state, NETWORK_HAS_RULES, has_rules);
}

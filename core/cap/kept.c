#include "core/cap/kept.h"

#include "core/base/base.h"

#define AT(member) offsetof(struct kept_limits, member)

static const struct stored_field fields[] = {
    {"up", AT(rate[UP]), 1, false},
    {"down", AT(rate[DOWN]), 1, false},
    {"burst-bytes", AT(burst.bytes), 1, false},
    {"burst-ns", AT(burst.duration_ns), 1, false},
    {"auto-min", AT(auto_bounds.least), 1, false},
    {"auto-max", AT(auto_bounds.most), 1, false},
    {"auto-delay-ns", AT(auto_bounds.delay_ns), 1, false},
    {"per-conn-up", AT(socket_rate[PER_CONN][UP]), 1, false},
    {"per-conn-down", AT(socket_rate[PER_CONN][DOWN]), 1, false},
    {"per-host-up", AT(socket_rate[PER_HOST][UP]), 1, false},
    {"per-host-down", AT(socket_rate[PER_HOST][DOWN]), 1, false},
    {"per-client-up", AT(socket_rate[PER_CLIENT][UP]), 1, false},
    {"per-client-down", AT(socket_rate[PER_CLIENT][DOWN]), 1, false},
    {"paused", AT(is_paused), 1, false},
    {"network", AT(network_flags), 1, false},
    {"preset", AT(preset), 1, false},
    {"latency-ns", AT(latency_ns), 1, false},
    {"jitter-ns", AT(jitter_ns), 1, false},
    {"loss-billionths", AT(loss_billionths), 1, false},
    {"seed", AT(seed), 1, false},
    {"loss-down-billionths", AT(loss_down_billionths), 2, false},
    {"lean-ns", AT(lean_ns), 2, false},
    {"fault", AT(fault), 2, false},
    {"spared-billionths", AT(spared_billionths), 2, false},
};

#define FORMAT ((struct stored_format){"bwthrottle-pool", 3, fields, COUNT_OF(fields)})

void kept_limits_spell(const struct kept_limits *limits, struct text *text)
{
    stored_text_spell(FORMAT, limits, text);
}

int kept_limits_parse(struct kept_limits *limits, struct span file)
{
    *limits = (struct kept_limits){0};
    return stored_text_parse(FORMAT, limits, file);
}

// What is using the network, as `traffic` and `top --all` show it.
#ifndef CLI_CTL_MODEL_TRAFFIC_LIST_H
#define CLI_CTL_MODEL_TRAFFIC_LIST_H

#include "cli/ctl/base/labels.h"
#include "cli/traffic/traffic.h"
#include "core/settings/settings.h"

struct traffic_entry {
    const struct consumer *consumer;
    uint64_t rate[DIRECTIONS];
    uint64_t bytes[DIRECTIONS];
    char pool[POOL_NAME_MAX + 1]; // the user's pool that limits it, or ""
    int pool_rank;                // of several pools, it has that of the highest
};

struct traffic_list {
    size_t count;
    struct traffic_entry *entries; // the busiest first
    struct traffic_entry other;
};

// Measures, and lists those that have moved bytes since `busy_since_ns`. The result is good until
// the next call.
const struct traffic_list *traffic_list_measure(int64_t busy_since_ns);

// The name of its user, or the number.
struct label traffic_user_label(const struct consumer *consumer);

#endif

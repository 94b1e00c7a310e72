// The scale of top's graphs. All rows share one, so that a faster row has a taller graph, and it is
// logarithmic, so that a slow row still has one beside a fast one.
#ifndef CLI_CTL_TOP_TOP_GRAPH_H
#define CLI_CTL_TOP_TOP_GRAPH_H

#include "cli/ctl/top/top_table.h"

#define GRAPH_LEVELS 7

// The rates of the lowest and the highest level. Both are 0 without traffic.
struct graph_scale {
    uint64_t low;
    uint64_t high;
};

// For the newest `width` samples of every row.
struct graph_scale graph_scale_for(const struct table *table, int width);

// From 0 to GRAPH_LEVELS - 1, for a rate above 0.
int graph_level(struct graph_scale scale, uint64_t rate);

#endif

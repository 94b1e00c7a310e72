#include "cli/ctl/top/top_graph.h"

#include <math.h>

// The range is wide enough that noise does not show, and narrow enough that a factor of 3 does.
#define RANGE_MIN 8
#define RANGE_MAX 729

static uint64_t peak_of(const struct row *row, int width)
{
    uint64_t peak = 0;
    for (int age = 0; age < width && age < HISTORY_LENGTH; age++)
        peak = max_u64(peak, row->history[age]);
    return peak;
}

struct graph_scale graph_scale_for(const struct table *table, int width)
{
    struct graph_scale scale = {0};
    for (size_t i = 0; i < table->count; i++)
        scale.high = max_u64(scale.high, peak_of(table->rows[i], width));
    scale.low = (scale.high + RANGE_MIN - 1) / RANGE_MIN;
    for (size_t i = 0; i < table->count; i++) {
        uint64_t peak = peak_of(table->rows[i], width);
        if (peak > scale.high / RANGE_MAX)
            scale.low = min_u64(scale.low, peak);
    }
    return scale;
}

int graph_level(struct graph_scale scale, uint64_t rate)
{
    if (rate <= scale.low)
        return 0;
    double height =
        log((double)rate / (double)scale.low) / log((double)scale.high / (double)scale.low);
    return (int)lround(fmin(height, 1) * (GRAPH_LEVELS - 1));
}

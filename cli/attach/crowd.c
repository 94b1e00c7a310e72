#include "cli/attach/crowd.h"

#include "core/base/base.h"
#include "core/base/limit.h"

// A bucket that is fuller than this shows that the shares are too small: some of the sockets want
// less than theirs, or the round trip is longer than it seemed.
#define FULL_PART 0.75
#define RELIEF_PER_S 8.0
#define CROWD_LEAST 0.25
#define MAKE_UP_EPOCHS 5
#define RECOVERY_EPOCHS 20

static uint64_t offered_to(const struct kernel_bucket *bucket)
{
    return bucket->passed + bucket->dropped;
}

// Heavy is half of what the average socket moved.
void crowd_end_epoch(struct crowd *crowd, struct kernel_bucket *bucket)
{
    uint64_t bytes = offered_to(bucket) - crowd->offered;
    bucket->heavy_bytes = bytes / max_u64(bucket->active - crowd->active, 1) / 2;
    crowd->heavy_before = (uint32_t)max_i64((int32_t)(bucket->heavy - crowd->heavy), 0);
    if (bucket->has_cut_tcp)
        crowd->epochs_to_recover = RECOVERY_EPOCHS;
    else
        crowd->epochs_to_recover -= crowd->epochs_to_recover > 0;
    bucket->promised = bucket->newcomers = bucket->has_cut_tcp = 0;
    crowd->was_busy = bytes > 0;
    crowd->epochs_to_make_up -= crowd->epochs_to_make_up > 0;
    crowd->offered = offered_to(bucket);
    crowd->active = bucket->active;
    crowd->heavy = bucket->heavy;
}

void crowd_update(struct crowd *crowd, struct kernel_bucket *bucket, int64_t balance,
                  int64_t elapsed_ns)
{
    double count =
        (double)max_i64(1, max_i64(crowd->heavy_before, (int32_t)(bucket->heavy - crowd->heavy)));
    double fullness =
        (double)min_i64(max_i64(balance, 0), bucket->depth) / (double)max_i64(bucket->depth, 1);
    double seconds = (double)min_i64(elapsed_ns, NS_PER_S / 10) / (double)NS_PER_S;
    double kept = (1 - crowd->relief) * (1 - (fullness - FULL_PART) * RELIEF_PER_S * seconds);
    crowd->is_busy = crowd->was_busy || offered_to(bucket) != crowd->offered;
    if (bucket->dropped != crowd->dropped)
        crowd->epochs_to_make_up = MAKE_UP_EPOCHS;
    crowd->dropped = bucket->dropped;
    if (kept * count < CROWD_LEAST)
        kept = CROWD_LEAST / count;
    crowd->relief = crowd->is_busy && kept < 1 ? 1 - kept : 0;
    bucket->crowd = (uint32_t)(count * (1 - crowd->relief) * CROWD_UNIT);
}

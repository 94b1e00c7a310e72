// How many sockets a bucket is divided among, on a fake clock.
#include "cli/attach/crowd.h"
#include "core/base/limit.h"
#include "test/support/check.h"

#define DEPTH 350000
#define TICK_NS (20 * NS_PER_MS)

struct scene {
    struct kernel_bucket bucket;
    struct crowd crowd;
};

// Returns the crowd at its end.
static uint32_t run_epoch(struct scene *scene, unsigned active, unsigned heavy, int64_t balance)
{
    scene->bucket.depth = DEPTH;
    scene->bucket.passed += active > 0 ? 400000 : 0;
    scene->bucket.active += active;
    scene->bucket.heavy += heavy;
    for (int64_t time_ns = 0; time_ns < EPOCH_NS; time_ns += TICK_NS)
        crowd_update(&scene->crowd, &scene->bucket, balance, TICK_NS);
    crowd_end_epoch(&scene->crowd, &scene->bucket);
    return scene->bucket.crowd;
}

TEST(newcomers_count_at_once_and_leavers_after_an_epoch)
{
    struct scene scene = {0};
    CHECK_EQ(run_epoch(&scene, 8, 8, DEPTH / 4), 8 * CROWD_UNIT);
    CHECK_EQ(scene.bucket.heavy_bytes, 25000);
    CHECK_EQ(run_epoch(&scene, 2, 2, DEPTH / 4), 8 * CROWD_UNIT);
    CHECK_EQ(run_epoch(&scene, 2, 2, DEPTH / 4), 2 * CROWD_UNIT);
}

TEST(shares_grow_while_tokens_go_unused_and_shrink_when_they_are_wanted)
{
    struct scene scene = {0};
    run_epoch(&scene, 8, 8, DEPTH);
    CHECK(run_epoch(&scene, 8, 8, DEPTH) < 2 * CROWD_UNIT);
    CHECK_EQ(run_epoch(&scene, 8, 8, 0), 8 * CROWD_UNIT);
}

TEST(a_bucket_that_is_full_for_lack_of_traffic_keeps_no_large_share_for_the_next_transfer)
{
    struct scene scene = {0};
    for (int i = 0; i < 100; i++)
        run_epoch(&scene, 1, 1, DEPTH);
    CHECK_EQ(scene.bucket.crowd, CROWD_UNIT / 4);
    run_epoch(&scene, 0, 0, DEPTH);
    CHECK_EQ(run_epoch(&scene, 0, 0, DEPTH), CROWD_UNIT);
}

TEST(the_kernels_counts_may_wrap_or_fall)
{
    struct scene scene = {.bucket.heavy = UINT32_MAX - 1, .crowd.heavy = UINT32_MAX - 1};
    CHECK_EQ(run_epoch(&scene, 4, 4, 0), 4 * CROWD_UNIT);
    run_epoch(&scene, 1, -1U, 0);
    CHECK_EQ(run_epoch(&scene, 1, 0, 0), CROWD_UNIT);
}

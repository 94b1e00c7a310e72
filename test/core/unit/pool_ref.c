// What travels in the environment: pool references, and the shim's place in LD_PRELOAD.
#include "core/membership/pool_ref.h"

#include "core/exec/preload.h"
#include "core/os/settings_load.h"
#include "test/support/check.h"

TEST(a_reference_carries_a_pools_present_limits_to_a_new_one)
{
    static struct settings settings;
    static struct pool_state pool_state;
    char buffer[POOL_REF_SIZE];
    struct text text = text_in(buffer, sizeof buffer);
    struct raw_settings raw = {.variable = {[SETTING_RATE] = "1000:off",
                                            [SETTING_BURST] = "2s",
                                            [SETTING_QUOTA] = "5000",
                                            [SETTING_QUOTA_RATE] = "7:9"}};
    CHECK(settings_load(&settings, &raw, &text));
    pool_state_init(&pool_state, &settings);
    pool_state.quota.taken = pool_state.quota.spent = 1500;
    struct pool_ref ref = {.name = "job", .user = 1000, .flags = POOL_REF_UNNAMED};
    pool_ref_update(&ref, &pool_state);
    pool_ref_spell(&ref, &text);
    CHECK_STR(buffer, "2:job:1000:1:1000:0:0:2000000000:3500:7:9:0:0:0:0:0:0:0:0:0:0");

    struct pool_ref read;
    CHECK(pool_ref_parse(&read, buffer));
    CHECK(
        pool_ref_settings(&read, &(struct policy_text){.rules = "udp=1k"}, NULL, &settings, &text));
    CHECK_EQ(settings.rate[UP], 1000);
    CHECK_EQ(settings.burst.duration_ns, 2 * NS_PER_S);
    CHECK_EQ(settings.quota, 3500);
    CHECK_EQ(settings.quota_rate[DOWN], 9);
    CHECK_EQ(settings.policy.rules.count, 1);

    pool_state.quota.taken = pool_state.quota.spent = 6000;
    pool_ref_update(&ref, &pool_state);
    CHECK_EQ(ref.quota, 1); // 0 would be no quota
}

TEST(a_garbled_reference_is_refused)
{
    static const char *const bad[] = {
        NULL,
        "1:job:0:0:0:0:0:0:0:0:0:0:0:0:0:0:0:0:0:0:0",
        "2:../x:0:0:0:0:0:0:0:0:0:0:0:0:0:0:0:0:0:0:0",
        "2:job:0:0:0:0:0:0:0:0:0",
        "2:job:0:0:0:0:0:0:0:0:0:0:0:0:0:0:0:0:0:0:0:0",
        "2:job:0:0:18446744073709551616:0:0:0:0:0:0:0:0:0:0:0:0:0:0:0:0"};
    struct pool_ref ref;
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++)
        CHECK(!pool_ref_parse(&ref, bad[i]));
    CHECK(pool_ref_parse(&ref, "2:job:0:0:0:0:0:0:0:0:0:42:0:0:0:0:0:0:0:0:0"));
    CHECK_EQ(ref.inode, 42);
}

TEST(shims_are_found_and_removed_among_other_libraries)
{
    static const char list[] = "/a/libx.so  libbwthrottle.so:/libbwthrottle.so/y.so:"
                               "/b/libbwthrottle.so.0";
    char buffer[128];
    struct text rest = text_in(buffer, sizeof buffer);
    CHECK_EQ(preload_count_shims(list, NULL), 2);
    preload_remove_shims(list, &rest);
    CHECK_STR(buffer, "/a/libx.so:/libbwthrottle.so/y.so");
}

TEST(a_path_with_a_space_goes_through_the_library_path_and_one_with_a_colon_nowhere)
{
    struct preload preload;
    CHECK(preload_from_path(&preload, "/my apps/libbwthrottle.so"));
    CHECK(span_is(preload.entry, "libbwthrottle.so") && span_is(preload.directory, "/my apps"));
    CHECK(!preload_from_path(&preload, "/a:b/libbwthrottle.so"));
    CHECK(!preload_from_path(&preload, "/$LIB/libbwthrottle.so"));
}

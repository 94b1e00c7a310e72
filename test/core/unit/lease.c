#include "core/throttle/lease.h"

#include "test/support/check.h"

static struct rate_source sources[DIRECTIONS];
static struct lease lease;

static void lease_until_100(uint64_t up, uint64_t down, uint64_t fallback)
{
    rate_source_init(&sources[UP], up, (struct burst){.bytes = 77});
    rate_source_init(&sources[DOWN], down, (struct burst){0});
    lease_renew(&lease, 100, (uint64_t[]){fallback, fallback});
}

TEST(a_lease_lowers_a_limit_when_it_ends_and_raises_one_a_lease_later)
{
    lease_until_100(900, 10, 200);
    lease_enforce(&lease, sources, 99);
    CHECK_EQ(sources[UP].rate, 900);
    lease_enforce(&lease, sources, 100);
    CHECK_EQ(sources[UP].rate, 200);
    CHECK_EQ(sources[UP].burst_bytes, 77);
    CHECK_EQ(sources[DOWN].rate, 10);
    lease_enforce(&lease, sources, 99 + LEASE_NS);
    CHECK_EQ(sources[DOWN].rate, 10);
    lease_enforce(&lease, sources, 100 + LEASE_NS);
    CHECK_EQ(sources[DOWN].rate, 200);
    CHECK(!lease_is_held(&lease));
}

TEST(the_end_of_a_lease_limits_the_unlimited_and_leaves_a_pause)
{
    lease_until_100(RATE_UNLIMITED, RATE_PAUSED, 200);
    lease_enforce(&lease, sources, 100 + LEASE_NS);
    CHECK_EQ(sources[UP].rate, 200);
    CHECK_EQ(sources[DOWN].rate, RATE_PAUSED);
}

TEST(an_unlimited_fallback_or_a_cleared_lease_changes_nothing)
{
    lease_until_100(900, 900, RATE_UNLIMITED);
    lease_enforce(&lease, sources, 100 + LEASE_NS);
    CHECK_EQ(sources[UP].rate, 900);
    lease_until_100(900, 900, 200);
    lease_clear(&lease);
    lease_enforce(&lease, sources, 100);
    CHECK_EQ(sources[UP].rate, 900);
}

// When uncounted traffic is reported, on a fake clock.
#include "cli/audit/balance.h"
#include "test/support/check.h"

#define LOOK_NS (400 * NS_PER_MS)

// The first of `looks` like entries after which it is overdue, counted from 1, or 0.
static int overdue_at(struct balance *balance, struct entry entry, int looks)
{
    static int64_t now_ns;
    for (int look = 1; look <= looks; look++)
        if (balance_add(balance, entry, now_ns += LOOK_NS))
            return look;
    return 0;
}

TEST(a_flow_that_is_not_counted_is_overdue_within_two_seconds)
{
    CHECK_EQ(overdue_at(&(struct balance){0}, (struct entry){.moved = 40000}, 100), 4);
}

TEST(a_trickle_adds_up)
{
    CHECK_EQ(overdue_at(&(struct balance){0}, (struct entry){.moved = 1024}, 100), 36);
}

TEST(counted_traffic_with_a_little_overhead_never_is)
{
    CHECK_EQ(overdue_at(&(struct balance){0}, (struct entry){1040000, 1000000, 0}, 1000), 0);
}

TEST(a_call_that_is_counted_late_is_not)
{
    struct balance balance = {0};
    CHECK_EQ(overdue_at(&balance, (struct entry){1000000, 0, 1000000}, 1), 0);
    CHECK_EQ(overdue_at(&balance, (struct entry){0, 0, 1000000}, 100), 0);
    CHECK_EQ(overdue_at(&balance, (struct entry){0, 1000000, 0}, 1), 0);
    CHECK_EQ(balance.uncounted, 0);
}

TEST(earlier_counts_hide_no_later_escape)
{
    struct balance balance = {0};
    overdue_at(&balance, (struct entry){.counted = 1000000}, 100);
    CHECK_EQ(overdue_at(&balance, (struct entry){.moved = 40000}, 100), 4);
}

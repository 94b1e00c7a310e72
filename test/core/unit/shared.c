// The life of a shared pool. Each join opens the file afresh, so one process can play many members.
#include <fcntl.h>
#include <sys/mman.h>

#include "test/core/unit/shared_fixture.h"

// As a killed member does: it tidies nothing.
static void vanish(struct shared_pool *pool)
{
    munmap(pool->page, sizeof *pool->page);
}

static int open_descriptors(void)
{
    int count = 0;
    for (int fd = 0; fd < 256; fd++)
        count += fcntl(fd, F_GETFD) >= 0;
    return count;
}

static uint64_t take_all(const struct shared_pool *pool)
{
    struct rate_source *source = &pool->page->pool_state.main[DOWN];
    struct pace pace = rate_source_pace(source);
    int64_t duration_ns = spent_take_ns(&source->spent_until_ns, pace, clock_ns, 1, UINT32_MAX);
    return fixed_multiply(pace.rate, (uint64_t)duration_ns).whole;
}

TEST(a_joiner_adopts_the_limits_and_rules_of_a_pool_with_members)
{
    static struct shared_policy copy;
    struct shared_pool first, second;
    make_home();
    LIMITS([SETTING_RATE] = "1000", [SETTING_RULES] = ":80=5k;udp=7k", [SETTING_EXCEPT] = "lan");
    CHECK_EQ(join_as(&first, (struct shared_joiner){.settings = &settings}), SHARED_CREATED);
    CHECK_EQ(join_at(&second, "2000"), SHARED_FOUND);
    CHECK_EQ(rate_of(&second), 1000);
    CHECK(shared_read_policy(&second, &copy, fresh_why()));
    CHECK_EQ(copy.policy.rules.count, 2);
    CHECK_STR(copy.text.except, "lan");
    CHECK_EQ(member_count(&first), 2);
}

TEST(with_no_members_left_the_next_joiners_limits_apply)
{
    struct shared_pool pool;
    make_home();
    join_at(&pool, "1000");
    vanish(&pool);
    CHECK_EQ(shared_open(&pool, &home, "job", fresh_why()), SHARED_MISSING);
    CHECK_EQ(join_at(&pool, "2000"), SHARED_CREATED);
    CHECK_EQ(rate_of(&pool), 2000);
    CHECK_EQ(files_in_home(), 1);
}

TEST(joining_keeps_no_descriptor)
{
    struct shared_pool first, second;
    make_home();
    int before = open_descriptors();
    join_at(&first, "1000");
    join_at(&second, "1000");
    CHECK_EQ(open_descriptors(), before);
}

TEST(processes_in_a_row_get_one_burst_between_them)
{
    static const struct {
        const char *burst;
        uint64_t bytes;
    } cases[] = {{NULL, 0}, {"20ms", 0}, {"500000", 500000}};
    make_home();
    for (size_t i = 0; i < 2 * COUNT_OF(cases); i++) {
        check_case("%zu", i);
        uint64_t total = 0;
        for (int run = 0; run < 20; run++) {
            struct shared_pool pool;
            LIMITS([SETTING_RATE] = "100000", [SETTING_BURST] = cases[i / 2].burst);
            join_as(&pool, (struct shared_joiner){.settings = &settings});
            clock_ns += NS_PER_MS;
            total += take_all(&pool);
            (i % 2 ? vanish : shared_close)(&pool);
            pools_listed();
        }
        CHECK_LE(total, cases[i / 2].bytes + 20 * 100);
        CHECK_GE(total, cases[i / 2].bytes + 19 * 100);
        clock_ns += 60 * NS_PER_S;
    }
}

TEST(the_last_member_takes_the_pool_with_it)
{
    struct shared_pool first, second;
    make_home();
    join_at(&first, "1M");
    join_at(&second, "1M");
    shared_close(&first);
    CHECK_EQ(files_in_home(), 1);
    shared_close(&second);
    CHECK_EQ(files_in_home(), 0);
}

TEST(creating_a_pool_sweeps_away_those_of_the_killed)
{
    struct shared_pool pool;
    make_home();
    join_at(&pool, "1M");
    vanish(&pool);
    struct shared_joiner joiner = {.program = "tester", .settings = &settings};
    CHECK_EQ(shared_join(&pool, &home, "other", &joiner, fresh_why()), SHARED_CREATED);
    CHECK_EQ(files_in_home(), 1);
}

TEST(a_persistent_pool_keeps_its_limits_until_it_is_removed)
{
    struct shared_pool pool;
    bool in_use;
    make_home();
    LIMITS([SETTING_RATE] = "1M");
    join_as(&pool, (struct shared_joiner){.settings = &settings, .state = STATE_PERSISTENT});
    shared_close(&pool);
    clock_ns += 3600 * NS_PER_S;
    CHECK_EQ(pools_listed(), 1);
    CHECK_EQ(join_at(&pool, "2M"), SHARED_FOUND);
    CHECK_EQ(rate_of(&pool), 1 << 20);
    CHECK_EQ(shared_remove(&home, "job", &in_use, fresh_why()), SHARED_FOUND);
    CHECK(in_use);
    shared_close(&pool);
    CHECK_EQ(files_in_home(), 0);
    CHECK_EQ(shared_remove(&home, "job", &in_use, fresh_why()), SHARED_MISSING);
}

TEST(times_from_an_earlier_boot_do_not_stall_a_persistent_pool)
{
    struct shared_pool pool;
    make_home();
    LIMITS([SETTING_RATE] = "1M");
    join_as(&pool, (struct shared_joiner){.settings = &settings, .state = STATE_PERSISTENT});
    take_all(&pool);
    shared_close(&pool);
    clock_ns = NS_PER_S;
    join_at(&pool, "1M");
    clock_ns += 2 * NS_PER_S;
    CHECK_GT(take_all(&pool), 0);
}

TEST(a_pool_waits_two_seconds_for_a_member_in_the_middle_of_an_exec)
{
    struct shared_pool pool;
    make_home();
    join_at(&pool, "1M");
    shared_expect_arrival(&pool);
    vanish(&pool);
    clock_ns += 1900 * NS_PER_MS;
    CHECK_EQ(pools_listed(), 1);
    clock_ns += 200 * NS_PER_MS;
    CHECK_EQ(pools_listed(), 0);
}

TEST(once_that_member_has_come_and_gone_the_pool_ends)
{
    struct shared_pool pool;
    make_home();
    join_at(&pool, "1M");
    shared_expect_arrival(&pool);
    vanish(&pool);
    CHECK_EQ(join_as(&pool, (struct shared_joiner){.descendant = true}), SHARED_FOUND);
    shared_close(&pool);
    CHECK_EQ(files_in_home(), 0);
}

TEST(a_job_keeps_its_record_through_an_exec_although_others_arrive_unannounced)
{
    struct shared_pool outer, inner, stranger;
    struct job_terms terms = JOB_TERMS_DEFAULT;
    make_home();
    join_as(&outer,
            (struct shared_joiner){.settings = LIMITS([SETTING_RATE] = "1M"), .terms = &terms});
    struct shared_joiner child = {.job = outer.job, .terms = &terms, .descendant = true};
    join_as(&inner, child);
    CHECK(shared_start_job(&inner, "inner", &terms));
    uint32_t job = inner.job;
    shared_expect_arrival(&inner);
    vanish(&inner);

    join_as(&stranger, child);
    CHECK(shared_start_job(&stranger, "stranger", &terms));
    child.job = job;
    join_as(&inner, child);
    CHECK_EQ(inner.job, job);

    vanish(&inner);
    CHECK(shared_start_job(&stranger, "next", &terms));
    CHECK_EQ(stranger.job % JOBS_MAX, job % JOBS_MAX);
}

TEST(a_forked_child_keeps_the_pool_alive_and_then_takes_its_own_slot)
{
    struct shared_pool pool, found;
    int go[2], done[2];
    char byte = 0;
    make_home();
    CHECK(pipe(go) == 0 && pipe(done) == 0);
    join_at(&pool, "1M");
    pid_t child = fork();
    if (child == 0) {
        close(go[1]);
        CHECK(read(go[0], &byte, 1) == 1 && shared_rejoin(&pool) && write(done[1], "", 1) == 1);
        _exit((int)read(go[0], &byte, 1));
    }
    shared_close(&pool);
    CHECK_EQ(pools_listed(), 1);
    CHECK(write(go[1], "", 1) == 1 && read(done[0], &byte, 1) == 1);
    CHECK_EQ(shared_open_by_member(&found, &home, getpid()), SHARED_MISSING);
    CHECK_EQ(shared_open_by_member(&found, &home, child), SHARED_FOUND);
    CHECK_EQ(member_count(&found), 1);
    close(go[1]);
    CHECK_EQ(waitpid(child, NULL, 0), child);
    CHECK_EQ(pools_listed(), 0);
}

TEST(a_pid_leads_to_its_innermost_pool)
{
    static const char *const names[] = {"a", "c", "b"};
    struct shared_pool pool;
    make_home();
    for (unsigned i = 0; i < COUNT_OF(names); i++) {
        struct shared_joiner joiner = {.program = "tester",
                                       .depth = (unsigned)(names[i][0] - 'a'),
                                       .settings = LIMITS([SETTING_RATE] = "1M")};
        shared_join(&pool, &home, names[i], &joiner, fresh_why());
    }
    CHECK_EQ(shared_open_by_member(&pool, &home, getpid()), SHARED_FOUND);
    CHECK_STR(pool.name, "c");
}

TEST(a_joiner_that_finds_no_free_slot_is_still_a_member)
{
    struct shared_pool pools[40];
    make_home();
    for (size_t i = 0; i < COUNT_OF(pools); i++)
        CHECK_NE(join_at(&pools[i], "1M"), SHARED_REFUSED);
    CHECK(pools[39].slot == NULL);
    for (size_t i = 0; i < 39; i++)
        shared_close(&pools[i]);
    CHECK_EQ(files_in_home(), 1);
    shared_close(&pools[39]);
    CHECK_EQ(files_in_home(), 0);
}

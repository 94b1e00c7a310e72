// Pool files that are not what they should be.
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "test/core/unit/shared_fixture.h"

static char directory[SHARED_PATH_SIZE];
static char file[SHARED_PATH_SIZE + 8];
static struct shared_pool member;

static void start(void)
{
    make_home();
    snprintf(directory, sizeof directory, "%s/bwthrottle-%u-job", home.directory, home.user);
    snprintf(file, sizeof file, "%s/pool", directory);
    CHECK_EQ(join_at(&member, "1M"), SHARED_CREATED);
    CHECK_EQ(chdir(home.directory), 0);
}

static void check_refused(const char *because)
{
    struct shared_pool pool;
    CHECK_EQ(join_at(&pool, "1M"), SHARED_REFUSED);
    CHECK_CONTAINS(reason, because);
    CHECK_CONTAINS(reason, directory);
}

TEST(a_link_to_a_good_pool_is_refused)
{
    start();
    CHECK(rename(file, "real") == 0 && symlink("../real", file) == 0);
    check_refused("symbolic link");
    CHECK(rename("real", file) == 0);
    CHECK(rename(directory, "real") == 0 && symlink("real", directory) == 0);
    check_refused("symbolic link");
}

TEST(another_users_pool_is_refused_even_by_root)
{
    if (geteuid() != 0)
        check_skip("needs root");
    start();
    CHECK_EQ(chown(file, 1, 1), 0);
    check_refused("another user");
    CHECK(chown(file, 0, 0) == 0 && chown(directory, 1, 1) == 0);
    check_refused("another user");
}

TEST(a_pool_that_others_can_write_is_refused)
{
    start();
    CHECK_EQ(chmod(file, 0602), 0);
    check_refused("other users have access");
}

TEST(a_fifo_a_plain_file_and_a_directory_of_other_things_are_refused)
{
    start();
    CHECK(unlink(file) == 0 && mkfifo(file, 0600) == 0);
    check_refused("not a regular file");
    CHECK(unlink(file) == 0 && chdir(directory) == 0 && mkdir("other", 0700) == 0);
    check_refused("holds other files");
    CHECK(rmdir("other") == 0 && rmdir(directory) == 0 && close(creat(directory, 0600)) == 0);
    check_refused("not a directory");
    CHECK_EQ(files_in_home(), 1);
}

TEST(a_wrong_size_is_refused_and_can_be_removed)
{
    bool in_use;
    start();
    CHECK_EQ(truncate(file, SHARED_LEAST_SIZE - 1), 0);
    check_refused("wrong size");
    CHECK_EQ(truncate(file, 0), 0);
    check_refused("wrong size");
    CHECK_EQ(shared_remove(&home, "job", &in_use, fresh_why()), SHARED_FOUND);
    CHECK_EQ(files_in_home(), 0);
}

TEST(an_unknown_version_is_refused_whatever_its_size)
{
    start();
    member.page->header.version = 7;
    check_refused("layout version 7");
    CHECK_EQ(truncate(file, 4096), 0);
    check_refused("layout version 7");
}

TEST(a_pool_that_has_grown_opens_unless_it_requires_an_unknown_feature)
{
    struct shared_pool pool;
    start();
    CHECK_EQ(truncate(file, 2 * sizeof(struct shared_page)), 0);
    CHECK_EQ(join_at(&pool, "1M"), SHARED_FOUND);
    shared_close(&pool);
    atomic_fetch_or(&member.page->pool_state.required, UINT64_C(1) << 40);
    check_refused("a feature of a later");
}

TEST(under_a_file_size_limit_a_pool_starts_short_and_grows_later)
{
    struct shared_pool pool;
    struct shared_pool other;
    struct rlimit before;
    make_home();
    getrlimit(RLIMIT_FSIZE, &before);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){SHARED_LEAST_SIZE, before.rlim_max});
    enum shared_result result = join_at(&pool, "1M");
    bool had_room = result == SHARED_CREATED && shared_reserve_peers(&pool, fresh_why());
    setrlimit(RLIMIT_FSIZE, &before);
    CHECK_EQ(result, SHARED_CREATED);
    CHECK(!had_room);
    CHECK_EQ(join_at(&other, "2M"), SHARED_FOUND);
    CHECK_EQ(other.page->pool_state.main[UP].rate, 1 << 20);
    CHECK(shared_reserve_peers(&other, fresh_why()));
}

TEST(a_name_is_never_a_path)
{
    struct shared_pool pool;
    start();
    CHECK_EQ(shared_open(&pool, &home, "job/.", fresh_why()), SHARED_REFUSED);
}

TEST(a_low_file_size_limit_is_an_error_and_no_signal)
{
    struct shared_pool pool;
    struct rlimit before;
    make_home();
    getrlimit(RLIMIT_FSIZE, &before);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){4096, before.rlim_max});
    enum shared_result result = join_at(&pool, "1M");
    setrlimit(RLIMIT_FSIZE, &before);
    CHECK_EQ(result, SHARED_REFUSED);
    CHECK_CONTAINS(reason, "ulimit -f");
}

TEST(random_bytes_in_the_page_crash_nobody)
{
    static struct shared_policy copy;
    struct prng prng = prng_seeded(1);
    start();
    uint64_t *words = (uint64_t *)member.page;
    for (int round = 0; round < 40; round++) {
        for (size_t i = 2; i < offsetof(struct shared_page, pool_state.text) / 8 + 64; i++)
            words[i] = prng_next(&prng) >> prng_below(&prng, 64);
        atomic_fetch_and(&member.page->header.state, ~STATE_ENDED);
        struct shared_pool pool;
        CHECK_EQ(join_at(&pool, "1M"), SHARED_FOUND);
        shared_read_policy(&pool, &copy, fresh_why());
        CHECK_LE(member_count(&pool), 2);
        shared_expect_arrival(&pool);
        shared_close(&pool);
    }
    munmap(member.page, sizeof *member.page);
    clock_ns += 60 * NS_PER_S;
    CHECK_LE(pools_listed(), 1);
}

TEST(a_member_with_a_spare_keeps_its_rate_when_the_file_is_truncated)
{
    signal(SIGBUS, SIG_DFL); // a sanitizer has a handler of its own
    start();
    shared_make_spare(&member, 0);
    shared_catch_truncation(sigaction);
    uint32_t generation = member.page->pool_state.main[DOWN].generation;
    CHECK_EQ(truncate(file, 0), 0);
    CHECK_EQ(rate_of(&member), 1 << 20);
    CHECK_NE(member.page->pool_state.main[DOWN].generation, generation);
}

TEST(catching_truncation_leaves_the_programs_own_bus_errors_fatal)
{
    signal(SIGBUS, SIG_DFL);
    start();
    shared_make_spare(&member, 0);
    shared_catch_truncation(sigaction);
    for (int sent = 0; sent <= 1; sent++) {
        int status;
        if (fork() == 0) {
            setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
            volatile char *empty = mmap(NULL, 1, PROT_READ, MAP_SHARED, memfd_create("", 0), 0);
            _exit(sent ? kill(getpid(), SIGBUS) : *empty);
        }
        CHECK(wait(&status) > 0 && WIFSIGNALED(status));
        CHECK_EQ(WTERMSIG(status), SIGBUS);
    }
}

// Stops or kills a process before and after each system call of joining and leaving, and lets
// others use the pool meanwhile.
#include <signal.h>
#include <sys/mman.h>
#include <sys/ptrace.h>

#include "test/core/unit/shared_fixture.h"

#define JOINED SIGUSR1

enum start {
    FROM_NOTHING,
    FROM_A_DEAD_POOL,
    FROM_A_LIVE_POOL,
};

// It reports its pool with a signal, and stays a member until the tracer lets it go on.
static _Noreturn void be_victim(uint64_t *inode)
{
    struct shared_pool pool;
    if (ptrace(PTRACE_TRACEME, 0, NULL, NULL) != 0)
        _exit(CHECK_SKIPPED);
    raise(SIGSTOP);
    if (join_at(&pool, "1M") == SHARED_REFUSED)
        _exit(EXIT_FAILURE);
    *inode = pool.inode;
    raise(JOINED);
    shared_close(&pool);
    _exit(EXIT_SUCCESS);
}

// Returns the signal that stopped it, or 0 if it has ended.
static int await_victim(pid_t victim)
{
    int status;
    CHECK_EQ(waitpid(victim, &status, 0), victim);
    if (WIFSTOPPED(status))
        return WSTOPSIG(status);
    if (WEXITSTATUS(status) == CHECK_SKIPPED)
        check_skip("ptrace is not allowed");
    CHECK_EQ(status, 0);
    return 0;
}

static int resume(pid_t victim, bool one_step)
{
    CHECK_EQ(ptrace(one_step ? PTRACE_SYSCALL : PTRACE_CONT, victim, NULL, NULL), 0);
    return await_victim(victim);
}

// False once `steps` is more than the victim takes.
static bool interrupt(enum start start, int steps, bool kill_it, uint64_t *victims_inode)
{
    struct shared_pool earlier, other, later;
    pid_t victim = fork();
    if (victim == 0)
        be_victim(victims_inode);
    int stop = await_victim(victim);
    if (start != FROM_NOTHING)
        join_at(&earlier, "1M");
    if (start == FROM_A_DEAD_POOL)
        munmap(earlier.page, sizeof *earlier.page);
    for (int step = 0; step < steps && stop != 0; step++)
        stop = resume(victim, true);
    if (start == FROM_A_LIVE_POOL)
        shared_close(&earlier);
    bool interrupted = stop != 0;

    if (interrupted && kill_it)
        CHECK(kill(victim, SIGKILL) == 0 && waitpid(victim, NULL, 0) == victim);
    clock_ns += steps / 2 % 2 * 60 * NS_PER_S; // long enough for a draft to be swept away
    CHECK_NE(join_at(&other, "1M"), SHARED_REFUSED);
    CHECK_EQ(rate_of(&other), 1 << 20);
    while (!kill_it && stop != 0) {
        stop = resume(victim, false);
        if (stop == JOINED)
            CHECK_EQ(*victims_inode, other.inode);
    }
    CHECK_EQ(join_at(&later, "1M"), SHARED_FOUND);
    CHECK_EQ(later.inode, other.inode);
    CHECK_EQ(member_count(&later), 2);

    shared_close(&later);
    shared_close(&other);
    clock_ns += 60 * NS_PER_S;
    CHECK_EQ(pools_listed(), 0);
    CHECK_EQ(files_in_home(), 0);
    return interrupted;
}

static void interrupt_everywhere(bool kill_it)
{
    make_home();
    uint64_t *inode =
        mmap(NULL, sizeof *inode, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    for (enum start start = FROM_NOTHING; start <= FROM_A_LIVE_POOL; start++) {
        int steps = 0;
        do
            check_case("start %d, step %d", start, ++steps);
        while (interrupt(start, steps, kill_it, inode));
        CHECK_GT(steps, 20);
    }
}

TEST(a_member_stopped_at_any_call_neither_stalls_nor_splits_the_pool)
{
    interrupt_everywhere(false);
}

TEST(a_member_killed_at_any_call_stalls_nobody_and_leaves_nothing_for_long)
{
    interrupt_everywhere(true);
}

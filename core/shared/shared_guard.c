// Keeps a member alive when somebody truncates its pool's file.
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>

#include "core/base/arena.h"
#include "core/shared/shared.h"
#include "core/throttle/throttle.h"

static struct guard {
    struct shared_page *page;
    struct shared_page *_Atomic spare; // taken by the first thread that faults
} guards[POOLS_MAX];
static unsigned guard_count;
static sigaction_function *set_action;

static struct guard *guard_of(const void *address)
{
    for (unsigned i = 0; i < guard_count; i++)
        if ((uintptr_t)address - (uintptr_t)guards[i].page < sizeof(struct shared_page))
            return &guards[i];
    return NULL;
}

// True if the access that faulted is worth repeating.
static bool replace_page(struct guard *guard)
{
    struct shared_page *spare = atomic_exchange(&guard->spare, NULL);
    if (spare == NULL)
        return true;
    if (mremap(spare, sizeof *spare, sizeof *spare, MREMAP_MAYMOVE | MREMAP_FIXED, guard->page) ==
        MAP_FAILED)
        return false;
    log_line(LEVEL_WARN, "the pool's file was truncated; this process now limits itself alone");
    return true;
}

static void on_bus_error(int number, siginfo_t *info, void *context)
{
    (void)context;
    int saved_errno = errno;
    struct guard *guard = info->si_code == BUS_ADRERR ? guard_of(info->si_addr) : NULL;
    if (guard == NULL || !replace_page(guard)) {
        // The program's own: a fault comes again by itself, and a signal that was sent does not.
        set_action(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
        if (info->si_code != BUS_ADRERR && info->si_code != BUS_ADRALN)
            (void)raise(number);
    }
    errno = saved_errno;
}

bool shared_guard_owns(void (*handler)(int))
{
    return (void (*)(void))handler == (void (*)(void))on_bus_error;
}

void shared_guard_arm(sigaction_function *real_sigaction)
{
    struct sigaction action;
    if (guard_count == 0 || real_sigaction(SIGBUS, NULL, &action) != 0 ||
        action.sa_handler != SIG_DFL)
        return;
    set_action = real_sigaction;
    action = (struct sigaction){.sa_sigaction = on_bus_error,
                                .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART};
    set_action(SIGBUS, &action, NULL);
}

// Nobody could lift a pause in a private copy. Its generation differs from any that was seen.
static void detach_source(struct rate_source *source)
{
    STORE_RELAXED(&source->paused, 0);
    ADD_RELAXED(&source->generation, UINT32_C(1) << 31);
}

void shared_guard_job(const struct shared_pool *pool)
{
    struct guard *guard = guard_of(pool->page);
    struct shared_page *spare = guard != NULL ? atomic_load(&guard->spare) : NULL;
    const struct job_record *job = spare != NULL ? shared_job_record(pool->page, pool->job) : NULL;
    if (job != NULL)
        memcpy(&spare->jobs[pool->job % JOBS_MAX], job, offsetof(struct job_record, standing));
}

void shared_guard(const struct shared_pool *pool, size_t rule_count)
{
    if (guard_count == POOLS_MAX)
        return;
    struct shared_page *spare = arena_map(sizeof *spare);
    if (spare == NULL)
        return;
    pool_state_copy(&spare->pool_state, &pool->page->pool_state, rule_count);
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        detach_source(&spare->pool_state.main[direction]);
        detach_source(&spare->pool_state.quota.after[direction]);
        for (size_t rule = 0; rule < rule_count; rule++)
            detach_source(&spare->pool_state.rules[rule][direction]);
        for (size_t i = 0; pool_has(&spare->pool_state, FEATURE_RULES) && i < LIVE_RULES_MAX; i++)
            detach_source(&spare->pool_state.live_rules.slots[i].sources[direction]);
    }
    guards[guard_count].page = pool->page;
    atomic_store(&guards[guard_count].spare, spare);
    guard_count++;
    shared_guard_job(pool);
}

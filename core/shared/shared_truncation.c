// Keeps a member alive when somebody truncates its pool's file.
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>

#include "core/base/arena.h"
#include "core/shared/shared.h"
#include "core/throttle/throttle.h"

static struct mapping {
    struct shared_page *page;
    struct shared_page *_Atomic spare; // taken by the first thread that faults
} mappings[POOLS_MAX];
static unsigned mapping_count;
static sigaction_function *set_action;

static struct mapping *mapping_of(const void *address)
{
    for (unsigned i = 0; i < mapping_count; i++)
        if ((uintptr_t)address - (uintptr_t)mappings[i].page < sizeof(struct shared_page))
            return &mappings[i];
    return NULL;
}

// True if the access that faulted is worth repeating.
static bool replace_page(struct mapping *mapping)
{
    struct shared_page *spare = atomic_exchange(&mapping->spare, NULL);
    if (spare == NULL)
        return true;
    if (mremap(spare, sizeof *spare, sizeof *spare, MREMAP_MAYMOVE | MREMAP_FIXED, mapping->page) ==
        MAP_FAILED)
        return false;
    log_line(LEVEL_WARN, "the pool's file was truncated; this process now limits itself alone");
    return true;
}

static void on_bus_error(int number, siginfo_t *info, void *context)
{
    (void)context;
    int saved_errno = errno;
    struct mapping *mapping = info->si_code == BUS_ADRERR ? mapping_of(info->si_addr) : NULL;
    if (mapping == NULL || !replace_page(mapping)) {
        // The program's own: a fault comes again by itself, and a signal that was sent does not.
        set_action(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
        if (info->si_code != BUS_ADRERR && info->si_code != BUS_ADRALN)
            (void)raise(number);
    }
    errno = saved_errno;
}

bool shared_is_truncation_handler(void (*handler)(int))
{
    return (void (*)(void))handler == (void (*)(void))on_bus_error;
}

void shared_catch_truncation(sigaction_function *real_sigaction)
{
    struct sigaction action;
    if (mapping_count == 0 || real_sigaction(SIGBUS, NULL, &action) != 0 ||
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

void shared_update_spare(const struct shared_pool *pool)
{
    struct mapping *mapping = mapping_of(pool->page);
    struct shared_page *spare = mapping != NULL ? atomic_load(&mapping->spare) : NULL;
    const struct job_record *job = spare != NULL ? shared_job_record(pool->page, pool->job) : NULL;
    if (job != NULL)
        memcpy(&spare->jobs[pool->job % JOBS_MAX], job, offsetof(struct job_record, standing));
}

void shared_make_spare(const struct shared_pool *pool, size_t rule_count)
{
    if (mapping_count == POOLS_MAX)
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
    mappings[mapping_count].page = pool->page;
    atomic_store(&mappings[mapping_count].spare, spare);
    mapping_count++;
    shared_update_spare(pool);
}

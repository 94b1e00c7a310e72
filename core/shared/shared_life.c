// When a shared pool ends, and how its successor is kept from a fresh burst.
#include <unistd.h>

#include "core/os/kernel.h"
#include "core/shared/shared_cap.h"
#include "core/shared/shared_file.h"

#define ARRIVAL_WAIT_MS 2000
#define ARRIVAL_COUNT_BITS 16
#define ARRIVAL_COUNT_MAX ((UINT64_C(1) << ARRIVAL_COUNT_BITS) - 1)
#define DEBT_KEPT_NS NS_PER_S

static uint64_t arrivals_expected(uint64_t arrivals, int64_t now_ns)
{
    uint64_t left_ms = (arrivals >> ARRIVAL_COUNT_BITS) - (uint64_t)(now_ns / NS_PER_MS);
    return left_ms <= 2 * (uint64_t)ARRIVAL_WAIT_MS ? arrivals & ARRIVAL_COUNT_MAX : 0;
}

// The pool's count is not enough to keep a record: whoever arrives unannounced lowers it.
void shared_expect_in_job(const struct shared_pool *pool)
{
    struct job_record *job = shared_job_record(pool->page, pool->job);
    if (job == NULL)
        return;
    int64_t now_ns = pool->home.now_ns();
    if (atomic_exchange(&job->expected_until_ns, now_ns + ARRIVAL_WAIT_MS * NS_PER_MS) <= now_ns)
        atomic_store(&job->arrivals, 0);
    atomic_fetch_add(&job->arrivals, 1);
}

static void withdraw_in_job(struct job_record *job)
{
    uint32_t seen = atomic_load(&job->arrivals);
    while (seen != 0 && !atomic_compare_exchange_weak(&job->arrivals, &seen, seen - 1))
        ;
}

void shared_expect_arrival(const struct shared_pool *pool)
{
    shared_expect_in_job(pool);
    _Atomic uint64_t *arrivals = &pool->page->header.arrivals;
    uint64_t seen = atomic_load(arrivals);
    uint64_t next;
    do {
        int64_t now_ns = pool->home.now_ns();
        next = (uint64_t)(now_ns / NS_PER_MS + ARRIVAL_WAIT_MS) << ARRIVAL_COUNT_BITS |
               min_u64(arrivals_expected(seen, now_ns) + 1, ARRIVAL_COUNT_MAX);
    } while (!atomic_compare_exchange_weak(arrivals, &seen, next));
}

void shared_withdraw_arrival(const struct shared_pool *pool)
{
    struct job_record *job = shared_job_record(pool->page, pool->job);
    if (job != NULL)
        withdraw_in_job(job);
    _Atomic uint64_t *arrivals = &pool->page->header.arrivals;
    uint64_t seen = atomic_load(arrivals);
    while ((seen & ARRIVAL_COUNT_MAX) != 0 &&
           !atomic_compare_exchange_weak(arrivals, &seen, seen - 1))
        ;
}

bool shared_expects(const struct shared_page *page, const struct job_record *job, int64_t now_ns)
{
    return atomic_load(&job->expected_until_ns) > now_ns &&
           (atomic_load(&job->arrivals) > 0 ||
            arrivals_expected(atomic_load(&page->header.arrivals), now_ns) > 0);
}

// A member announces an exec before it loses its lock, so the locks are looked at first.
bool shared_file_is_in_use(const struct shared_file *file, int64_t now_ns)
{
    return shared_file_is_locked(file, 0, 0) ||
           arrivals_expected(atomic_load(&file->page->header.arrivals), now_ns) > 0;
}

bool shared_has_other_members(const struct shared_pool *pool)
{
    struct shared_file file;
    int own = pool->slot != NULL ? (int)(pool->slot - pool->page->slots) : -1;
    bool has_others =
        shared_file_reopen(&file, pool) &&
        ((own > 0 && shared_file_is_locked(&file, 0, own)) ||
         shared_file_is_locked(&file, own + 1, JOB_LOCKS_FIRST - own - 1) ||
         arrivals_expected(atomic_load(&pool->page->header.arrivals), pool->home.now_ns()) > 0);
    shared_file_close(&file);
    return has_others;
}

static bool is_alive_in(const struct shared_file *file, uint64_t state, int64_t now_ns)
{
    return (state & STATE_ENDED) == 0 &&
           ((state & STATE_PERSISTENT) != 0 || shared_file_is_in_use(file, now_ns));
}

// Members that were killed leave a count behind.
static bool is_stored(const struct shared_file *file, int64_t now_ns)
{
    return !shared_cap_has_news(file->page) || shared_cap_save(file->page, CAP_PATIENCE_MS, now_ns);
}

// An arrival between the two looks shows in the state.
bool shared_file_is_alive(const struct shared_file *file, int64_t now_ns)
{
    uint64_t state = atomic_load(&file->page->header.state);
    return is_alive_in(file, state, now_ns) || atomic_load(&file->page->header.state) != state;
}

// A joiner locks first and changes the state second. So either its lock is seen here, or the swap
// fails, or it finds the pool ended.
bool shared_file_end(const struct shared_file *file, int64_t now_ns)
{
    _Atomic uint64_t *state = &file->page->header.state;
    uint64_t seen = atomic_load(state);
    do {
        if (is_alive_in(file, seen, now_ns) || !is_stored(file, now_ns))
            return false;
    } while (!atomic_compare_exchange_strong(state, &seen, seen | STATE_ENDED));
    shared_file_delete(file);
    return true;
}

// The main sources, and then each rule's.
static size_t source_count(const struct shared_page *page)
{
    return DIRECTIONS * (1 + (size_t)min_u64(page->header.rule_count, RULES_MAX));
}

static struct rate_source *source_at(struct shared_page *page, size_t index)
{
    if (index < DIRECTIONS)
        return &page->pool_state.main[index];
    return &page->pool_state.rules[index / DIRECTIONS - 1][index % DIRECTIONS];
}

void shared_announce_all(struct shared_page *page, uint32_t step)
{
    for (size_t i = 0, count = source_count(page); i < count; i++)
        atomic_fetch_add(&source_at(page, i)->generation, step);
    for (size_t i = 0; pool_has(&page->pool_state, FEATURE_RULES) && i < LIVE_RULES_MAX; i++)
        for (int direction = UP; direction < DIRECTIONS; direction++)
            atomic_fetch_add(&page->pool_state.live_rules.slots[i].sources[direction].generation,
                             step);
}

void shared_announce_quota(struct shared_page *page)
{
    shared_announce_all(page, 1);
}

void shared_forgive_debts(struct shared_page *page, int64_t now_ns)
{
    for (size_t i = 0, count = source_count(page); i < count; i++) {
        _Atomic int64_t *spent_until_ns = &source_at(page, i)->spent_until_ns;
        int64_t seen_ns = LOAD_RELAXED(spent_until_ns);
        if (seen_ns > now_ns + DEBT_KEPT_NS)
            atomic_compare_exchange_strong(spent_until_ns, &seen_ns, now_ns + DEBT_KEPT_NS);
    }
}

// A named pool starts without a burst that refills this fast, and so need not outlast its members.
// It starts with a larger one, and stays until that has come back.
static int64_t slack_at_birth_ns(struct pace pace)
{
    return pace.depth_ns > BURST_DEFAULT_NS ? pace.depth_ns : 0;
}

static bool is_rested(const struct rate_source *source, int64_t now_ns)
{
    struct pace pace = rate_source_pace(source);
    return pace.rate == RATE_UNLIMITED || pace.rate == RATE_PAUSED ||
           rate_source_slack_ns(source, pace, now_ns) >= slack_at_birth_ns(pace);
}

// Or each of a job's commands that changes its user would get the quota afresh. So would each
// step of a script that has yet to notice that its pool has moved.
static bool keeps_a_count(const struct shared_file *file)
{
    uint64_t origin = file->page->header.origin;
    pid_t awaited = file->page->header.awaited_pid;
    return (origin != 0 && quota_is_set(&file->page->pool_state.quota) &&
            origin == shared_file_origin(file)) ||
           (awaited > 0 && awaited != getpid() && KERNEL(SYS_kill, awaited, 0) == 0);
}

bool shared_file_end_if_rested(const struct shared_file *file, int64_t now_ns)
{
    struct shared_page *page = file->page;
    if (shared_file_is_alive(file, now_ns) || keeps_a_count(file) || !is_stored(file, now_ns))
        return false;
    shared_forgive_debts(page, now_ns);
    for (size_t i = 0, count = page->header.unnamed ? 0 : source_count(page); i < count; i++)
        if (!is_rested(source_at(page, i), now_ns))
            return false;
    return shared_file_end(file, now_ns);
}

void shared_inherit_burst(struct shared_page *page, struct shared_page *old, int64_t now_ns)
{
    size_t old_count = old != NULL ? source_count(old) : 0;
    for (size_t i = 0, count = source_count(page); i < count; i++) {
        struct rate_source *source = source_at(page, i);
        struct pace pace = rate_source_pace(source);
        if (i < old_count && !is_rested(source_at(old, i), now_ns)) {
            // A debt that was priced at another rate means nothing at this one.
            bool same_rate = rate_source_pace(source_at(old, i)).rate == pace.rate;
            STORE_RELAXED(&source->spent_until_ns,
                          min_i64(LOAD_RELAXED(&source_at(old, i)->spent_until_ns),
                                  now_ns + (same_rate ? DEBT_KEPT_NS : 0)));
        } else if (slack_at_birth_ns(pace) == 0) {
            STORE_RELAXED(&source->spent_until_ns, now_ns);
        }
    }
}

bool shared_state_has(const struct shared_pool *pool, uint64_t bits)
{
    return (atomic_load(&pool->page->header.state) & bits) != 0;
}

bool shared_is_persistent(const struct shared_pool *pool)
{
    return shared_state_has(pool, STATE_PERSISTENT);
}

bool shared_set_persistent(const struct shared_pool *pool, bool persistent)
{
    _Atomic uint64_t *state = &pool->page->header.state;
    uint64_t before = persistent ? atomic_fetch_or(state, STATE_PERSISTENT)
                                 : atomic_fetch_and(state, ~STATES_OF_KEEPING);
    return (before & STATE_ENDED) == 0;
}

void shared_leave_to_store(const struct shared_pool *pool)
{
    atomic_fetch_and(&pool->page->header.state, ~STATE_PERSISTENT);
}

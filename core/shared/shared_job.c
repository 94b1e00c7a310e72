// The jobs of a shared pool: starting, joining and listing them.
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "core/shared/shared_file.h"

// Somebody who looks for a free record may hold this one's lock for a moment.
#define LOCK_TRIES 100

static bool has_record(const struct shared_page *page, uint32_t job)
{
    unsigned index = job % JOBS_MAX;
    return index > 0 && index < job_count(&page->pool_state.board) &&
           atomic_load(&page->jobs[index].id) == job;
}

struct job_record *shared_job_record(struct shared_page *page, uint32_t job)
{
    return has_record(page, job) ? &page->jobs[job % JOBS_MAX] : NULL;
}

// The lock comes first, so that the record cannot be given to another job after the last look.
static bool join_running(const struct shared_file *file, struct shared_page *page, uint32_t job)
{
    if (job % JOBS_MAX == 0)
        return job != 0;
    bool is_locked = false;
    for (int tries = 0; tries < LOCK_TRIES && !is_locked && has_record(page, job); tries++)
        is_locked = shared_file_lock_job(file, job % JOBS_MAX, F_RDLCK);
    if (is_locked && has_record(page, job))
        return true;
    shared_file_lock_job(file, job % JOBS_MAX, F_UNLCK);
    return false;
}

// The first record that no job uses, locked; or 0.
static unsigned lock_free_record(const struct shared_file *file, struct shared_page *page,
                                 int64_t now_ns)
{
    for (unsigned index = 1; index < JOBS_MAX; index++) {
        bool is_spoken_for = index < job_count(&page->pool_state.board) &&
                             shared_expects(page, &page->jobs[index], now_ns);
        if (is_spoken_for || !shared_file_lock_job(file, index, F_WRLCK))
            continue;
        bool is_new = index >= job_count(&page->pool_state.board);
        if (is_new ? shared_file_set_aside_space(file, offsetof(struct shared_page, jobs),
                                                 (index + 1) * sizeof page->jobs[0])
                   : !shared_expects(page, &page->jobs[index], now_ns))
            return index;
        shared_file_lock_job(file, index, F_UNLCK);
        if (is_new)
            break;
    }
    return 0;
}

static void fill_record(struct job_record *record, struct shared_page *page,
                        const struct shared_joiner *joiner, const struct job_terms *terms)
{
    job_init(record, terms, rate_source_burst(&page->pool_state.main[UP]));
    STORE_RELAXED(&record->pid, getpid());
    STORE_RELAXED(&record->pid_namespace, shared_pid_namespace());
    // A job that goes on in another record keeps its own rate, and an inner one gets its parent's.
    const struct job_record *earlier =
        shared_job_record(page, joiner->job != 0 ? joiner->job : joiner->parent);
    for (int direction = UP; earlier && job_has_own_rate(earlier) && direction < DIRECTIONS;
         direction++)
        job_set_own_rate(record, direction, LOAD_RELAXED(&earlier->own[direction].rate), 0);
    STORE_RELAXED(&record->parent, joiner->parent);
    STORE_RELAXED(&record->expected_until_ns, 0);
    memset(record->name, 0, sizeof record->name);
    memcpy(record->name, joiner->program, strnlen(joiner->program, sizeof record->name));
}

// Once the record can be seen: then either this finds a limit that is being set, or its setter
// finds the record.
static void obey_board(struct job_record *record, const struct job_board *board, int64_t now_ns)
{
    struct job_terms own = job_terms(record);
    struct job_terms terms = own;
    job_board_narrow(board, &terms);
    for (int limit = 0; limit < SOCKET_LIMITS; limit++)
        for (int direction = UP; direction < DIRECTIONS; direction++)
            if (terms.rate[limit][direction] != own.rate[limit][direction])
                job_set_limit(record, limit, direction, terms.rate[limit][direction], now_ns);
}

bool shared_file_reserve_peers(const struct shared_file *file, struct shared_page *page)
{
    _Atomic uint32_t *has_peers = &page->pool_state.board.has_peers;
    if (!atomic_load(has_peers) &&
        shared_file_set_aside_space(file, offsetof(struct shared_page, peers), sizeof page->peers))
        atomic_store(has_peers, 1);
    return atomic_load(has_peers);
}

bool shared_reserve_peers(const struct shared_pool *pool, struct text *why)
{
    struct shared_file file;
    bool is_open = shared_file_reopen(&file, pool);
    bool reserved = is_open && shared_file_reserve_peers(&file, pool->page);
    if (!reserved)
        shared_file_refuse(&file, "cannot make room for a table of peers", is_open ? errno : 0,
                           why);
    shared_file_close(&file);
    return reserved;
}

uint32_t shared_job_join(const struct shared_file *file, struct shared_page *page,
                         const struct shared_joiner *joiner, int64_t now_ns)
{
    if (join_running(file, page, joiner->job))
        return joiner->job;
    if (joiner->terms == NULL)
        return 0;
    // Whoever has the record's lock may have been stopped. The job goes on in another, as it was.
    struct job_terms terms = *joiner->terms;
    if (has_record(page, joiner->job))
        terms = job_terms(&page->jobs[joiner->job % JOBS_MAX]);
    struct job_board *board = &page->pool_state.board;
    if ((rates_limit(terms.rate[PER_HOST]) || rates_limit(terms.rate[PER_CLIENT])) &&
        !shared_file_reserve_peers(file, page))
        log_line(LEVEL_WARN, "there is no space for the pool's table of peers, so each program of "
                             "the job limits them by itself");
    unsigned index = lock_free_record(file, page, now_ns);
    uint32_t serial = atomic_fetch_add(&board->serial, 1) % (UINT32_MAX / JOBS_MAX) + 1;
    uint32_t job = serial * JOBS_MAX + index;
    if (index > 0) {
        atomic_store(&page->jobs[index].id, 0);
        fill_record(&page->jobs[index], page, joiner, &terms);
        atomic_store(&page->jobs[index].id, job);
        job_board_count_up_to(board, index + 1);
        obey_board(&page->jobs[index], board, now_ns);
        shared_file_lock_job(file, index, F_RDLCK);
    }
    return job;
}

// A relay's own slot has all the traffic of those that it fills for its processes.
static bool counts_for_job(const struct shared_slot *slot)
{
    return (LOAD_RELAXED(&slot->depth) & SLOT_IS_RELAYED) == 0;
}

void shared_job_take_slot(struct shared_page *page, int index, uint32_t job)
{
    const struct meter *meter = &page->slots[index].meter;
    struct job_record *last =
        shared_job_record(page, atomic_exchange(&page->pool_state.board.job_of_slot[index], job));
    if (!last || !counts_for_job(&page->slots[index]))
        return;
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        ADD_RELAXED(&last->departed.bytes[direction], LOAD_RELAXED(&meter->bytes[direction]));
        ADD_RELAXED(&last->departed.waited_ns[direction],
                    LOAD_RELAXED(&meter->waited_ns[direction]));
    }
}

static void add_meter(struct shared_job *job, const struct meter *meter)
{
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        job->bytes[direction] += LOAD_RELAXED(&meter->bytes[direction]);
        job->waited_ns[direction] += LOAD_RELAXED(&meter->waited_ns[direction]);
    }
}

static void read_job(const struct shared_page *page, const struct job_record *record,
                     struct shared_job *job)
{
    *job = (struct shared_job){.id = atomic_load(&record->id),
                               .pid = LOAD_RELAXED(&record->pid),
                               .pid_namespace = LOAD_RELAXED(&record->pid_namespace),
                               .terms = job_terms(record)};
    shared_pid_translate(&job->pid, &job->pid_namespace);
    memcpy(job->name, record->name, sizeof record->name);
    add_meter(job, &record->departed);
    for (int slot = 0; slot < SHARED_SLOTS; slot++)
        if (LOAD_RELAXED(&page->pool_state.board.job_of_slot[slot]) == job->id &&
            counts_for_job(&page->slots[slot]))
            add_meter(job, &page->slots[slot].meter);
}

size_t shared_jobs(const struct shared_pool *pool, struct shared_job jobs[JOBS_MAX])
{
    struct shared_file file;
    size_t count = 0;
    unsigned end = shared_file_reopen(&file, pool) ? job_count(&pool->page->pool_state.board) : 0;
    for (unsigned index = 1; index < end; index++) {
        const struct job_record *record = &pool->page->jobs[index];
        if (atomic_load(&record->id) != 0 &&
            shared_file_is_locked(&file, JOB_LOCKS_FIRST + (int)index, 1))
            read_job(pool->page, record, &jobs[count++]);
    }
    shared_file_close(&file);
    return count;
}

int shared_watch_job(const struct shared_pool *pool)
{
    struct shared_file file;
    int watch = -1;
    if (shared_file_reopen(&file, pool) && has_record(pool->page, pool->job) &&
        shared_file_lock_job(&file, pool->job % JOBS_MAX, F_RDLCK)) {
        watch = file.fd;
        file.fd = -1;
    }
    shared_file_close(&file);
    return watch;
}

// A damaged pool may have jobs that are their own parents.
static bool descends_from(const struct shared_page *page, uint32_t job, uint32_t ancestor)
{
    for (int depth = 0; job != ancestor && has_record(page, job) && depth < JOBS_MAX; depth++)
        job = LOAD_RELAXED(&page->jobs[job % JOBS_MAX].parent);
    return job == ancestor;
}

bool shared_job_runs(const struct shared_pool *pool, int watch)
{
    const struct shared_page *page = pool->page;
    for (unsigned index = 1; index < job_count(&page->pool_state.board); index++) {
        const struct job_record *record = &page->jobs[index];
        if (!descends_from(page, atomic_load(&record->id), pool->job))
            continue;
        // Twice, since a member may begin or finish an exec between two looks.
        for (int look = 0; look < 2; look++)
            if (shared_file_is_locked(&(struct shared_file){.fd = watch},
                                      JOB_LOCKS_FIRST + (int)index, 1) ||
                shared_expects(page, record, pool->home.now_ns()))
                return true;
    }
    return false;
}

// A pool outlives its file. Each member that finds the file deleted moves to a copy under the same
// name, which the first of them makes.
#undef _FILE_OFFSET_BITS
#define _FILE_OFFSET_BITS 64

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/shared/shared_cap.h"
#include "core/shared/shared_file.h"

// More than a source's generation moves between two looks of a member.
#define GENERATIONS_APART (UINT32_C(1) << 28)

bool shared_draft_copy(struct shared_file *file, const struct shared_home *home,
                       const struct shared_page *old, struct text *why)
{
    struct shared_header header;
    memcpy(&header, &old->header, sizeof header);
    size_t used = offsetof(struct shared_page, pool_state.rules) +
                  min_u64(header.rule_count, RULES_MAX) * sizeof old->pool_state.rules[0];
    size_t text_length = 0;
    for (int i = 0; i < POLICY_TEXTS; i++)
        text_length += min_u64(header.text_length[i], POLICY_TEXT_MAX);
    if (!shared_file_draft(file, home, used, text_length, why))
        return false;
    memcpy(file->page, old, used);
    memcpy(file->page->pool_state.text, old->pool_state.text, text_length);
    file->page->header.version = SHARED_VERSION;
    STORE_RELAXED(&file->page->header.arrivals, 0);
    return true;
}

static bool copy_part(const struct shared_file *file, const struct shared_page *old, size_t offset,
                      size_t length)
{
    if (!shared_file_set_aside_space(file, offset, length))
        return false;
    memcpy((char *)file->page + offset, (const char *)old + offset, length);
    return true;
}

// A cap's count goes through its own file, to which each of the two pools adds its news. Any other
// is handed on by those who move.
static void start_count(struct shared_page *copy, const struct shared_page *old)
{
    struct quota *quota = &copy->pool_state.quota;
    struct cap_record record;
    uint64_t taken = LOAD_RELAXED(&old->header.handed_taken);
    uint64_t spent = LOAD_RELAXED(&old->header.handed_spent);
    if (shared_has_cap(copy) && cap_read(&copy->pool_state.cap, &record))
        taken = spent = (uint64_t)record.used;
    STORE_RELAXED(&quota->taken, taken);
    STORE_RELAXED(&quota->spent, spent);
    STORE_RELAXED(&copy->header.handed_taken, 0);
    STORE_RELAXED(&copy->header.handed_spent, 0);
}

static void hand_on(_Atomic uint64_t *handed, const _Atomic uint64_t *from, _Atomic uint64_t *to)
{
    uint64_t count = atomic_load(from);
    atomic_fetch_add(to, count - atomic_exchange(handed, count));
}

static bool draft_successor(struct shared_file *file, const struct shared_pool *pool)
{
    struct shared_page *old = pool->page;
    const struct job_board *board = &old->pool_state.board;
    const struct job_record *job = shared_job_record(old, pool->job);
    if (!shared_draft_copy(file, &pool->home, old, TEXT_UNHEARD) ||
        !copy_part(file, old, SHARED_ROOMS_OFFSET, SHARED_ROOMS_SIZE) ||
        !copy_part(file, old, offsetof(struct shared_page, jobs),
                   job_count(&file->page->pool_state.board) * sizeof old->jobs[0]) ||
        (atomic_load(&board->has_peers) &&
         !copy_part(file, old, offsetof(struct shared_page, peers), sizeof old->peers)))
        return false;
    start_count(file->page, old);
    file->page->header.awaited_pid = job != NULL ? LOAD_RELAXED(&job->pid) : 0;
    return true;
}

// This process points into its job's record, so the record has to keep its place.
static bool bring_job(const struct shared_file *file, const struct shared_pool *pool)
{
    unsigned index = pool->job % JOBS_MAX;
    struct job_board *board = &file->page->pool_state.board;
    if (index == 0)
        return true;
    if (shared_job_record(file->page, pool->job) == NULL) {
        if (!shared_file_lock_job(file, index, F_WRLCK) ||
            (index < job_count(board) &&
             shared_expects(file->page, &file->page->jobs[index], pool->home.now_ns())) ||
            !shared_file_set_aside_space(file, offsetof(struct shared_page, jobs),
                                         (index + 1) * sizeof file->page->jobs[0]))
            return false;
        memcpy(&file->page->jobs[index], &pool->page->jobs[index], sizeof file->page->jobs[0]);
        job_board_count_up_to(board, index + 1);
    }
    return shared_file_lock_job(file, index, F_RDLCK) &&
           shared_job_record(file->page, pool->job) != NULL;
}

// A forked child that could not rejoin shares its parent's slot, and does without the lock.
static bool bring_slot(const struct shared_file *file, const struct shared_pool *pool)
{
    int index = pool->slot != NULL ? (int)(pool->slot - pool->page->slots) : -1;
    if (index < 0 || !shared_file_relock_slot(file, index))
        return shared_file_lock_without_slot(file);
    memcpy(&file->page->slots[index], pool->slot, sizeof *pool->slot);
    STORE_RELAXED(&file->page->pool_state.board.job_of_slot[index], pool->job);
    STORE_RELAXED(&file->page->pool_state.pid_namespace_of_slot[index], shared_pid_namespace());
    return true;
}

static bool enter_copy(const struct shared_file *file, const struct shared_pool *pool)
{
    if (atomic_load(&pool->page->pool_state.board.has_peers) &&
        !shared_file_reserve_peers(file, file->page))
        return false;
    return bring_slot(file, pool) && bring_job(file, pool) &&
           (atomic_fetch_add(&file->page->header.state, STATE_JOIN) & STATE_ENDED) == 0;
}

// Where neither has limits from a job, a newcomer has made the same pool from the store.
static bool is_same_pool(const struct shared_page *old, const struct shared_page *page)
{
    uint64_t states = atomic_load(&old->header.state) | atomic_load(&page->header.state);
    return old->header.birth == page->header.birth ||
           ((states & STATE_OF_A_JOB) == 0 &&
            (shared_has_cap(page) || !quota_is_set(&old->pool_state.quota)) &&
            (shared_has_cap(page) || (atomic_load(&page->header.state) & STATE_KEPT)));
}

// Under another root, or with a /dev/shm of its own, a process does not see a file that still
// exists.
static bool sees_same_place(const struct shared_pool *pool)
{
    struct stat status;
    return geteuid() == pool->home.user && stat(pool->home.directory, &status) == 0 &&
           status.st_dev == pool->device;
}

static bool open_successor(struct shared_file *file, enum shared_result result,
                           const struct shared_pool *pool)
{
    if (result == SHARED_FOUND)
        return file->size >= SHARED_LEAST_SIZE && shared_file_map(file, TEXT_UNHEARD) &&
               is_same_pool(pool->page, file->page) && enter_copy(file, pool);
    shared_file_close(file);
    if (draft_successor(file, pool) && enter_copy(file, pool) &&
        shared_file_publish(file, &pool->home, pool->name, TEXT_UNHEARD) == SHARED_CREATED)
        return true;
    shared_file_delete(file);
    return false;
}

static bool move(struct shared_file *file, enum shared_result result, struct shared_pool *pool)
{
    struct shared_page *old = pool->page;
    if (result == SHARED_REFUSED || old->header.version != SHARED_VERSION ||
        !sees_same_place(pool) ||
        (shared_cap_has_news(old) && !shared_cap_save(old, 0, pool->home.now_ns())) ||
        !open_successor(file, result, pool))
        return false;
    struct quota *from = &old->pool_state.quota;
    struct quota *to = &file->page->pool_state.quota;
    if (!shared_has_cap(old)) {
        hand_on(&old->header.handed_taken, &from->taken, &to->taken);
        hand_on(&old->header.handed_spent, &from->spent, &to->spent);
    }
    shared_announce_all(file->page, GENERATIONS_APART + 1);
    if (!shared_file_map_over(file, old))
        return false;
    pool->inode = file->inode;
    return true;
}

bool shared_follow(struct shared_pool *pool)
{
    bool is_home = pool->carried != 0 && geteuid() != pool->home.user;
    // The second round is for one who lost the race to make the copy.
    for (int round = 0; round < 2 && !is_home; round++) {
        struct shared_file file;
        enum shared_result result =
            shared_file_open_as_is(&file, &pool->home, pool->name, TEXT_UNHEARD);
        is_home =
            (result == SHARED_FOUND && file.inode == pool->inode) || move(&file, result, pool);
        shared_file_close(&file);
    }
    return is_home;
}

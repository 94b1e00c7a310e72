// Joining and leaving a shared pool.
#include "core/shared/shared.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/shared/shared_cap.h"
#include "core/shared/shared_file.h"
#include "core/shared/shared_host.h"
#include "core/shared/shared_kept.h"
#include "core/throttle/main_rate.h"

// Each further round needs another process to have created or ended the pool in the meantime.
#define JOIN_ROUNDS 200

// Gives the mapping to the caller's pool.
static void give_to_pool(struct shared_file *file, struct shared_pool *pool,
                         const struct shared_home *home, const char *name)
{
    pool->page = file->page;
    pool->inode = file->inode;
    pool->device = file->device;
    pool->is_own = file->page->header.outer[0] != '\0';
    pool->carried = file->is_carried ? file->fd : 0;
    pool->home = *home;
    struct text text = text_in(pool->name, sizeof pool->name);
    text_add(&text, name);
    file->page = NULL;
}

struct shared_slot *shared_fill_slot(struct shared_page *page, int index, pid_t pid,
                                     const char *program, unsigned depth, uint32_t job)
{
    if (index == SHARED_SLOTS)
        return NULL;
    struct shared_slot *slot = &page->slots[index];
    shared_job_take_slot(page, index, job);
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        STORE_RELAXED(&slot->meter.bytes[direction], 0);
        STORE_RELAXED(&slot->meter.waited_ns[direction], 0);
    }
    shared_slot_rename(slot, program);
    STORE_RELAXED(&slot->depth, depth);
    STORE_RELAXED(&page->pool_state.pid_namespace_of_slot[index], shared_pid_namespace());
    atomic_store(&slot->pid, pid);
    return slot;
}

// SHARED_MISSING if the pool has ended.
static enum shared_result enter(const struct shared_file *file, struct shared_pool *pool,
                                const struct shared_joiner *joiner, int64_t now_ns,
                                struct text *why)
{
    pid_t pid = getpid();
    int index = shared_file_lock(file, pid);
    if (index < 0)
        return shared_file_refuse(file, "cannot lock it", errno, why);
    if ((atomic_fetch_add(&file->page->header.state, STATE_JOIN) & STATE_ENDED) != 0)
        return SHARED_MISSING;
    pool->job = shared_job_join(file, file->page, joiner, now_ns);
    pool->slot =
        shared_fill_slot(file->page, index, pid, joiner->program, joiner->depth, pool->job);
    return SHARED_FOUND;
}

static void fill_page(struct shared_page *page, const struct shared_joiner *joiner)
{
    const struct settings *settings = joiner->settings;
    const char *texts[POLICY_TEXTS] = {settings->policy_text.rules, settings->policy_text.except,
                                       settings->policy_text.schedule};
    char *end = page->pool_state.text;
    for (int i = 0; i < POLICY_TEXTS; i++) {
        page->header.text_length[i] = (uint32_t)strlen(texts[i]);
        end = mempcpy(end, texts[i], page->header.text_length[i]);
    }
    memcpy(page->header.magic, SHARED_MAGIC, sizeof page->header.magic);
    page->header.unnamed = joiner->unnamed;
    page->header.rule_count = (uint32_t)settings->policy.rules.count;
    page->header.version = SHARED_VERSION;
    if (joiner->outer != NULL)
        memcpy(page->header.outer, joiner->outer, strnlen(joiner->outer, POOL_NAME_MAX));
    STORE_RELAXED(&page->header.state, joiner->state);
    pool_state_init(&page->pool_state, settings);
    if (joiner->kept != NULL)
        kept_limits_apply(joiner->kept, page);
}

// The serial numbers tell its jobs from those of an earlier pool of the same name.
void shared_open_board(struct shared_page *page, int64_t now_ns)
{
    struct pool_state *pool_state = &page->pool_state;
    STORE_RELAXED(&page->jobs[0].priority, PRIORITY_NORMAL);
    STORE_RELAXED(&pool_state->board.serial, (uint32_t)(now_ns / 1000));
    STORE_RELAXED(&pool_state->board.count, 1);
    page->header.birth = (uint64_t)now_ns;
}

static bool draft(struct shared_file *file, const struct shared_home *home,
                  const struct settings *settings, struct text *why)
{
    const struct policy_text *text = &settings->policy_text;
    size_t used = offsetof(struct shared_page, pool_state.rules) +
                  settings->policy.rules.count * DIRECTIONS * sizeof(struct rate_source);
    return shared_file_draft(
        file, home, used, strlen(text->rules) + strlen(text->except) + strlen(text->schedule), why);
}

// The pool is whole, and has its first member, before anybody else can see it.
// SHARED_MISSING if another process was quicker.
static enum shared_result create(struct shared_pool *pool, const struct shared_home *home,
                                 const char *name, const struct shared_joiner *joiner,
                                 const struct shared_file *old, struct text *why)
{
    struct shared_file file;
    enum shared_result result = SHARED_REFUSED;
    if (draft(&file, home, joiner->settings, why)) {
        fill_page(file.page, joiner);
        shared_open_board(file.page, home->now_ns());
        if (joiner->birth != 0)
            file.page->header.birth = joiner->birth;
        file.page->header.origin = joiner->is_surrogate ? shared_file_origin(old) : 0;
        if (!joiner->unnamed && !(joiner->state & STATE_PERSISTENT))
            shared_inherit_burst(file.page, old->page, home->now_ns());
        result = enter(&file, pool, joiner, home->now_ns(), why);
    }
    if (result == SHARED_FOUND)
        result = shared_file_publish(&file, home, name, why);
    if (result == SHARED_CREATED)
        give_to_pool(&file, pool, home, name);
    else
        shared_file_delete(&file);
    shared_file_close(&file);
    return result == SHARED_FOUND ? SHARED_MISSING : result;
}

// SHARED_MISSING if the pool has ended, now or earlier.
static enum shared_result join_existing(struct shared_file *file, struct shared_pool *pool,
                                        const struct shared_joiner *joiner, int64_t now_ns,
                                        struct text *why)
{
    if (!shared_file_map(file, why))
        return SHARED_REFUSED;
    bool goes_on = joiner->descendant &&
                   (!joiner->is_surrogate || file->page->header.origin == shared_file_origin(file));
    if (!goes_on && !shared_file_is_locked(file, 0, 0)) {
        shared_forgive_debts(file->page, now_ns);
        if (joiner->settings != NULL ? shared_file_end(file, now_ns)
                                     : !shared_file_is_alive(file, now_ns))
            return SHARED_MISSING;
    }
    enum shared_result result = enter(file, pool, joiner, now_ns, why);
    if (result == SHARED_MISSING)
        shared_file_delete(file); // whoever ended it may have been stopped
    return result;
}

enum shared_result shared_join(struct shared_pool *pool, const struct shared_home *home,
                               const char *name, const struct shared_joiner *joiner,
                               struct text *why)
{
    struct shared_file file;
    enum shared_result result = SHARED_MISSING;
    for (int round = 0; round < JOIN_ROUNDS && result == SHARED_MISSING; round++) {
        result = shared_file_open(&file, home, name, why);
        if (result == SHARED_FOUND)
            result = join_existing(&file, pool, joiner, home->now_ns(), why);
        if (result == SHARED_FOUND)
            give_to_pool(&file, pool, home, name);
        else if (result == SHARED_MISSING && joiner->settings != NULL)
            result = create(pool, home, name, joiner, &file, why);
        shared_file_close(&file);
        if (result == SHARED_MISSING && joiner->settings == NULL)
            return result;
    }
    if (result == SHARED_MISSING)
        return shared_file_refuse(&file, "cannot replace it", ENOTEMPTY, why);
    if (result == SHARED_FOUND && joiner->descendant)
        shared_withdraw_arrival(pool);
    if (result == SHARED_CREATED)
        shared_sweep(home);
    return result;
}

enum shared_result shared_join_carried(struct shared_pool *pool, const struct shared_home *home,
                                       const char *name, uint64_t inode,
                                       const struct shared_joiner *joiner)
{
    struct shared_file file;
    int fd = CARRIED_FIRST;
    while (!shared_file_from_carried(&file, fd, inode))
        if (++fd == CARRIED_END)
            return SHARED_MISSING;
    enum shared_result result = shared_file_map(&file, TEXT_UNHEARD)
                                    ? enter(&file, pool, joiner, home->now_ns(), TEXT_UNHEARD)
                                    : SHARED_MISSING;
    if (result == SHARED_FOUND) {
        give_to_pool(&file, pool, home, name);
        shared_pass_carried(pool, false);
    }
    shared_file_close(&file);
    return result;
}

enum shared_result shared_open(struct shared_pool *pool, const struct shared_home *home,
                               const char *name, struct text *why)
{
    struct shared_file file;
    enum shared_result result = shared_file_open(&file, home, name, why);
    if (result == SHARED_FOUND && !shared_file_map(&file, why))
        result = SHARED_REFUSED;
    if (result == SHARED_FOUND && !shared_file_is_alive(&file, home->now_ns()) &&
        !shared_cap_has_news(file.page))
        result = SHARED_MISSING;
    if (result == SHARED_FOUND) {
        pool->slot = NULL;
        pool->job = 0;
        give_to_pool(&file, pool, home, name);
    }
    shared_file_close(&file);
    return result;
}

bool shared_file_reopen(struct shared_file *file, const struct shared_pool *pool)
{
    return shared_file_open_as_is(file, &pool->home, pool->name, TEXT_UNHEARD) == SHARED_FOUND &&
           file->inode == pool->inode && file->size >= SHARED_LEAST_SIZE;
}

// In a user namespace, the same user goes by another number.
bool shared_is_within_reach(const struct shared_pool *pool)
{
    if (geteuid() == pool->home.user)
        return true;
    struct shared_file file;
    bool is_open = shared_file_reopen(&file, pool);
    shared_file_close(&file);
    return is_open;
}

// Mapping a fresh open over the page lets go of the one that holds the lock, unless a child that
// could not rejoin still uses it.
void shared_leave(struct shared_pool *pool)
{
    struct shared_file file;
    if (shared_file_reopen(&file, pool) && shared_file_map_over(&file, pool->page)) {
        file.page = pool->page;
        shared_file_end_if_rested(&file, pool->home.now_ns());
        file.page = NULL;
    }
    shared_file_close(&file);
}

void shared_close(struct shared_pool *pool)
{
    shared_leave(pool);
    munmap(pool->page, sizeof *pool->page);
    pool->page = NULL;
    pool->slot = NULL;
}

static bool enter_again(struct shared_pool *pool, struct shared_joiner joiner)
{
    if (pool->slot != NULL)
        joiner.depth = LOAD_RELAXED(&pool->slot->depth) & ~SLOT_IS_RELAYED;
    struct shared_file file;
    bool is_open = shared_file_reopen(&file, pool);
    if (!is_open && pool->carried != 0) {
        shared_file_close(&file);
        is_open = shared_file_from_carried(&file, pool->carried, pool->inode);
    }
    pid_t pid = getpid();
    int index = is_open ? shared_file_lock(&file, pid) : -1;
    // The job is locked before the mapping lets go of the open that has held it so far.
    if (index >= 0)
        joiner.job = shared_job_join(&file, pool->page, &joiner, pool->home.now_ns());
    bool moved = index >= 0 && shared_file_map_over(&file, pool->page);
    if (moved) {
        pool->job = joiner.job;
        pool->slot =
            shared_fill_slot(pool->page, index, pid, joiner.program, joiner.depth, joiner.job);
    }
    shared_file_close(&file);
    return moved;
}

bool shared_rejoin(struct shared_pool *pool)
{
    char program[MEMBER_NAME_SIZE + 1] = "";
    if (pool->slot != NULL)
        memcpy(program, pool->slot->name, MEMBER_NAME_SIZE);
    return enter_again(pool, (struct shared_joiner){.program = program, .job = pool->job});
}

bool shared_start_job(struct shared_pool *pool, const char *program, const struct job_terms *terms)
{
    return enter_again(
        pool, (struct shared_joiner){.program = program, .parent = pool->job, .terms = terms});
}

struct pool_limits shared_limits(const struct shared_pool *pool, const struct policy_text *lists,
                                 bool is_new)
{
    const struct pool_state *state = &pool->page->pool_state;
    struct pool_limits limits = {
        .kind = pool_kind_of(is_new, shared_is_persistent(pool), shared_has_cap(pool->page)),
        .burst = rate_source_burst(&state->main[UP]),
        .auto_bounds = main_rate_bounds(state),
        .quota = LOAD_RELAXED(&state->quota.limit),
        .quota_scope = pool_state_quota_scope(state),
        .network = network_state_read(&state->network),
        .lists = *lists};
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        limits.rate[direction] =
            main_rate_as_set(state, direction, LOAD_RELAXED(&state->main[direction].rate));
        limits.quota_rate[direction] = LOAD_RELAXED(&state->quota.rate[direction]);
    }
    return limits;
}

bool shared_has_policy(const struct shared_pool *pool)
{
    const uint32_t *length = pool->page->header.text_length;
    return (length[0] | length[1] | length[2]) != 0;
}

bool shared_read_policy(const struct shared_pool *pool, struct shared_policy *copy,
                        struct text *why)
{
    const char **texts[POLICY_TEXTS] = {&copy->text.rules, &copy->text.except,
                                        &copy->text.schedule};
    const char *from = pool->page->pool_state.text;
    char *to = copy->strings;
    for (int i = 0; i < POLICY_TEXTS; i++) {
        // Read once: another process may change it after the check.
        size_t length = ((const volatile uint32_t *)pool->page->header.text_length)[i];
        if (length > POLICY_TEXT_MAX)
            return text_refuse(why, "its rules are damaged");
        *texts[i] = to;
        to = mempcpy(to, from, length);
        *to++ = '\0';
        from += length;
    }
    char buffer[LOG_LINE_MAX];
    struct text reason = text_in(buffer, sizeof buffer);
    if (policy_parse(&copy->policy, &copy->text, &reason))
        return true;
    text_add(why, "its rules are damaged: ");
    return text_refuse(why, buffer);
}

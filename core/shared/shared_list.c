// Finding shared pools and their members, and clearing away what has ended.
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/os/directory.h"
#include "core/os/kernel.h"
#include "core/shared/shared_file.h"

// A sweep is on a program's start-up path, so it looks at about this many pools.
#define SWEEP_POOLS 8
#define DRAFT_LIFE_NS (10 * NS_PER_S)

typedef void visitor(const char *name, void *context);

static void each_name(const struct shared_home *home, visitor *visit, void *context)
{
    char start[32];
    struct text prefix = text_in(start, sizeof start);
    shared_file_prefix(home, &prefix);
    directory_each(home->directory, start, visit, context);
}

// A draft's name ends in the time at which it was made.
static bool is_abandoned(const char *draft, int64_t now_ns)
{
    const char *dash = strrchr(draft, '-');
    return dash != NULL &&
           llabs(now_ns - (int64_t)min_u64(strtoull(dash + 1, NULL, 10), AGES_NS)) > DRAFT_LIFE_NS;
}

// True if there is no such pool any more.
static bool clear_away(const struct shared_home *home, const char *name)
{
    struct shared_file file;
    enum shared_result result = shared_file_open(&file, home, name, TEXT_UNHEARD);
    bool gone = result == SHARED_MISSING;
    if (name[0] == SHARED_DRAFT_MARK) {
        if (file.directory >= 0 && is_abandoned(name, home->now_ns()) &&
            shared_file_set_aside(&file, home))
            shared_file_delete(&file);
        gone = true;
    } else if (result == SHARED_MISSING) {
        shared_file_delete(&file);
    } else if (result == SHARED_FOUND && !shared_file_is_locked(&file, 0, 0)) {
        gone = shared_file_map(&file, TEXT_UNHEARD) &&
               shared_file_end_if_rested(&file, home->now_ns());
    }
    shared_file_close(&file);
    return gone;
}

struct sweep {
    const struct shared_home *home;
    unsigned count, stride;
};

static void count_one(const char *name, void *context)
{
    (void)name;
    ((struct sweep *)context)->count++;
}

static void sweep_one(const char *name, void *context)
{
    struct sweep *sweep = context;
    if (sweep->count++ % sweep->stride == 0)
        clear_away(sweep->home, name);
}

void shared_sweep(const struct shared_home *home)
{
    struct sweep sweep = {.home = home};
    each_name(home, count_one, &sweep);
    if (sweep.count <= 1)
        return; // the caller's own
    sweep.stride = (sweep.count + SWEEP_POOLS - 1) / SWEEP_POOLS;
    sweep.count = (unsigned)(home->now_ns() / 1000); // another sample each time
    each_name(home, sweep_one, &sweep);
}

struct listing {
    const struct shared_home *home;
    visitor *visit;
    void *context;
};

static void list_one(const char *name, void *context)
{
    const struct listing *listing = context;
    char parsed[POOL_NAME_MAX + 1];
    if (!clear_away(listing->home, name) && parse_pool_name(span_of(name), parsed, TEXT_UNHEARD) &&
        strcmp(name, parsed) == 0)
        listing->visit(name, listing->context);
}

void shared_list(const struct shared_home *home, visitor *visit, void *context)
{
    each_name(home, list_one, &(struct listing){home, visit, context});
}

static void read_member(const struct shared_page *page, int index, struct shared_member *member)
{
    const struct shared_slot *slot = &page->slots[index];
    member->job = LOAD_RELAXED(&page->pool_state.board.job_of_slot[index]);
    member->pid = member->own_pid = atomic_load(&slot->pid);
    member->pid_namespace = LOAD_RELAXED(&page->pool_state.pid_namespace_of_slot[index]);
    shared_pid_translate(&member->pid, &member->pid_namespace);
    member->depth = LOAD_RELAXED(&slot->depth) & ~SLOT_IS_RELAYED;
    member->is_relayed = LOAD_RELAXED(&slot->depth) & SLOT_IS_RELAYED;
    memcpy(member->name, slot->name, MEMBER_NAME_SIZE);
    member->name[MEMBER_NAME_SIZE] = '\0';
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        member->bytes[direction] = LOAD_RELAXED(&slot->meter.bytes[direction]);
        member->waited_ns[direction] = LOAD_RELAXED(&slot->meter.waited_ns[direction]);
    }
}

// Every member, or with a `pid` other than 0 only that one.
static size_t find_members(const struct shared_pool *pool, pid_t pid, struct shared_member *members,
                           size_t most)
{
    struct shared_file file;
    size_t count = 0;
    int slots = shared_file_reopen(&file, pool) ? SHARED_SLOTS : 0;
    for (int index = 0; index < slots && count < most; index++) {
        if (atomic_load(&pool->page->slots[index].pid) <= 0 ||
            !shared_file_is_locked(&file, index, 1))
            continue;
        struct shared_member *member = &members[count];
        read_member(pool->page, index, member);
        count += pid == 0 || (pid == member->pid && member->pid_namespace == 0);
    }
    shared_file_close(&file);
    return count;
}

size_t shared_members(const struct shared_pool *pool, struct shared_member members[SHARED_SLOTS])
{
    return find_members(pool, 0, members, SHARED_SLOTS);
}

struct search {
    const struct shared_home *home;
    pid_t pid;
    struct shared_pool *best;
    unsigned best_depth;
};

static void search_one(const char *name, void *context)
{
    struct search *search = context;
    struct shared_pool pool;
    struct shared_member member;
    if (shared_open(&pool, search->home, name, TEXT_UNHEARD) != SHARED_FOUND)
        return;
    if (find_members(&pool, search->pid, &member, 1) == 0 ||
        (search->best->page != NULL && member.depth <= search->best_depth)) {
        shared_close(&pool);
        return;
    }
    if (search->best->page != NULL)
        shared_close(search->best);
    *search->best = pool;
    search->best_depth = member.depth;
}

enum shared_result shared_open_by_member(struct shared_pool *pool, const struct shared_home *home,
                                         pid_t pid)
{
    pool->page = NULL;
    if (pid > 0)
        shared_list(home, search_one, &(struct search){home, pid, pool, 0});
    return pool->page != NULL ? SHARED_FOUND : SHARED_MISSING;
}

enum shared_result shared_remove(const struct shared_home *home, const char *name, bool *in_use,
                                 struct text *why)
{
    char buffer[LOG_LINE_MAX];
    struct text reason = text_in(buffer, sizeof buffer);
    struct shared_file file;
    enum shared_result result = shared_file_open(&file, home, name, &reason);
    *in_use = false;
    if (result == SHARED_FOUND && shared_file_map(&file, &reason)) {
        if (!shared_file_is_alive(&file, home->now_ns()))
            result = SHARED_MISSING;
        atomic_fetch_and(&file.page->header.state, ~STATES_OF_KEEPING);
        *in_use = !shared_file_end(&file, home->now_ns());
    } else if (file.directory >= 0 && shared_file_delete(&file)) {
        result = result == SHARED_MISSING ? SHARED_MISSING : SHARED_FOUND;
    } else if (file.directory >= 0) {
        result = shared_file_refuse(&file, "cannot delete it", errno, why);
    } else {
        text_add(why, buffer);
    }
    shared_file_close(&file);
    return result;
}

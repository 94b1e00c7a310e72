// Migrates a pool of layout 1 or 2 that has no members. Both have the header, the pool state, the
// texts and the fleet's board where they are now. Layout 1 ends there.
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/os/kernel.h"
#include "core/shared/shared_cap.h"
#include "core/shared/shared_file.h"
#include "core/throttle/main_rate.h"

#define LOCK_POLL_MS 10
#define LOCK_PATIENCE_MS 2000

// Sizes and offsets in the old files.
enum {
    LAYOUT_1_SIZE = 697600,
    LAYOUT_2_SIZE = 5505024,
    AT_FEATURES = 720896,
    AT_SOCKET_RATES = 721216,
    AT_AUTO = 729088,
    AT_NETWORK = 737280,
    AT_CAP = 738304,
    AT_CAP_WARNED = AT_CAP + 88,
    AT_CAP_ZONE = AT_CAP + 256,
    AUTO_SIZE = 744,
    CAP_RECORD_SIZE = 72,
};

struct old_auto {
    uint32_t is_on, has_warned;
    struct auto_bounds bounds;
};

static void take_auto(struct shared_page *page, const char *old, int64_t now_ns)
{
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        struct old_auto state;
        memcpy(&state, old + AT_AUTO + (size_t)direction * AUTO_SIZE, sizeof state);
        main_rate_set_bounds(&page->pool_state, &state.bounds);
        if (state.is_on)
            main_rate_set(&page->pool_state, direction, RATE_AUTO, now_ns);
    }
}

static void take_features(struct shared_page *page, const char *old, int64_t now_ns)
{
    struct pool_state *pool_state = &page->pool_state;
    struct cap *cap = &pool_state->cap;
    uint64_t features;
    memcpy(&features, old + AT_FEATURES, sizeof features);
    memcpy(pool_state->board.rate, old + AT_SOCKET_RATES, sizeof pool_state->board.rate);
    if (features & FEATURE_AUTO)
        take_auto(page, old, now_ns);
    if (features & FEATURE_LINK)
        memcpy(&pool_state->network, old + AT_NETWORK, sizeof pool_state->network);
    if (features & FEATURE_CAP) {
        memcpy(cap->stored, old + AT_CAP, CAP_RECORD_SIZE);
        memcpy(&cap->has_warned, old + AT_CAP_WARNED, sizeof cap->has_warned);
        memcpy((char *)cap + offsetof(struct cap, zone), old + AT_CAP_ZONE,
               sizeof *cap - offsetof(struct cap, zone));
    }
    STORE_RELAXED(&pool_state->required, features & FEATURES_KNOWN);
}

// A pool that only a fleet agent has kept is not one for the store.
static bool take_board(const struct shared_file *file, const struct shared_file *old,
                       bool *is_blank)
{
    const size_t offset = offsetof(struct shared_page, pool_state.fleet_board);
    uint64_t version = 0;
    *is_blank = pread(old->fd, &version, sizeof version, (off_t)offset) <= 0 || version == 0;
    return *is_blank ||
           (shared_file_set_aside_space(file, offset, sizeof file->page->pool_state.fleet_board) &&
            pread(old->fd, file->page->pool_state.fleet_board,
                  sizeof file->page->pool_state.fleet_board, (off_t)offset) > 0);
}

static bool draft_from(struct shared_file *file, const struct shared_file *old,
                       const struct shared_page *old_page, const struct shared_home *home,
                       struct text *why)
{
    bool has_no_fleet;
    if (!shared_draft_copy(file, home, old_page, why))
        return false;
    if (!take_board(file, old, &has_no_fleet)) {
        shared_file_refuse(old, "cannot migrate it", errno, why);
        return false;
    }
    struct shared_page *page = file->page;
    uint64_t state = atomic_load(&page->header.state) & (STATE_ENDED | STATE_PERSISTENT);
    bool is_kept = state == STATE_PERSISTENT && has_no_fleet;
    atomic_store(&page->header.state,
                 state | (is_kept ? STATE_KEPT : 0) | (state ? 0 : STATE_OF_A_JOB));
    if (old_page->header.version == 2)
        take_features(page, (const char *)old_page, home->now_ns());
    shared_open_board(page, home->now_ns());
    return true;
}

static bool replace(const struct shared_file *old, const struct shared_home *home, struct text *why)
{
    struct shared_file file = {.directory = -1, .fd = -1};
    struct shared_page *page = mmap(NULL, LAYOUT_2_SIZE, PROT_READ, MAP_SHARED, old->fd, 0);
    bool is_done = false;
    if (page == MAP_FAILED) {
        shared_file_refuse(old, "cannot map it", errno, why);
        return false;
    }
    if (old->size < (page->header.version == 1 ? LAYOUT_1_SIZE : LAYOUT_2_SIZE))
        shared_file_refuse(old, "its pool has the wrong size", 0, why);
    else if (draft_from(&file, old, page, home, why) &&
             !(is_done = renameat(file.directory, SHARED_FILE_NAME, old->directory,
                                  SHARED_FILE_NAME) == 0))
        shared_file_refuse(old, "cannot migrate it", errno, why);
    if (file.directory >= 0)
        shared_file_delete(&file);
    shared_file_close(&file);
    munmap(page, LAYOUT_2_SIZE);
    return is_done;
}

// The flock keeps out another migration, and the old pool's cap saver, which is about to end.
bool shared_upgrade(const struct shared_file *old, const struct shared_home *home, struct text *why)
{
    for (int waited_ms = 0;; waited_ms += LOCK_POLL_MS) {
        if (shared_file_is_locked(old, 0, 0) || waited_ms > LOCK_PATIENCE_MS) {
            shared_file_refuse(old,
                               "programs of an earlier bwthrottle still run in it; let them end or "
                               "restart them, and it is migrated with its limits",
                               0, why);
            return false;
        }
        if (KERNEL(SYS_flock, old->fd, LOCK_EX | LOCK_NB) == 0)
            return shared_file_is_deleted(old) || replace(old, home, why);
        kernel_nap(LOCK_POLL_MS);
    }
}

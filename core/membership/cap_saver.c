#include "core/membership/cap_saver.h"

#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/base/kernel_abi.h"
#include "core/os/helper.h"
#include "core/os/kernel.h"
#include "core/os/signal_mask.h"
#include "core/shared/shared_cap.h"
#include "core/shared/shared_file.h"

#define NAME "(cap saver)"
#define LOOK_EVERY_MS 250
#define DESCRIPTORS_MAX 65536

// The saver holds a flock on the pool's file, which has nothing to do with the members' locks.
static bool take_duty(const struct shared_file *file)
{
    return KERNEL(SYS_flock, file->fd, LOCK_EX | LOCK_NB) == 0;
}

// A newcomer joins first and looks for a saver second, so one of the two sees the other.
static bool is_still_needed(const struct shared_file *file, int64_t now_ns)
{
    if (shared_file_is_in_use(file, now_ns))
        return true;
    KERNEL(SYS_flock, file->fd, LOCK_UN);
    return shared_file_is_in_use(file, now_ns) && take_duty(file);
}

// A shutdown ends the members at the same moment, and they get one more look to do so.
static bool is_asked_to_stop(int nap_ms)
{
    uint64_t pending = 0;
    KERNEL(SYS_rt_sigpending, &pending, sizeof pending);
    bool is_asked = pending & (SIGNAL_BIT(SIGTERM) | SIGNAL_BIT(SIGINT) | SIGNAL_BIT(SIGHUP));
    kernel_nap(is_asked ? LOOK_EVERY_MS : nap_ms);
    return is_asked;
}

// Its first looks come sooner, or the savers of a loop of short jobs would pile up.
static void serve(const struct shared_file *file, int64_t (*now_ns)(void))
{
    for (int nap_ms = 1; !is_asked_to_stop(nap_ms) && is_still_needed(file, now_ns());
         nap_ms = (int)min_i64(INT64_C(2) * nap_ms, LOOK_EVERY_MS))
        shared_cap_save_if_older(file->page, CAP_SAVE_EVERY_NS, CAP_PATIENCE_MS, now_ns());
    if (shared_cap_has_news(file->page))
        shared_cap_save(file->page, CAP_PATIENCE_MS, now_ns());
    shared_file_end_if_rested(file, now_ns());
}

static void close_all_but(const struct shared_file *file)
{
    int last = file->fd > file->directory ? file->fd : file->directory;
    int end = KERNEL(SYS_close_range, last + 1, ~0U, 0) == 0 ? last : DESCRIPTORS_MAX;
    for (int fd = 0; fd < end; fd++)
        if (fd != file->fd && fd != file->directory)
            kernel_close(fd);
}

struct saver {
    const struct memberships *memberships;
    struct shared_file file;
    char *const *argv;
};

// A pool's page is a membership, and would keep the pool from ending with its jobs.
static void stand_apart(void *context)
{
    const struct saver *saver = context;
    for (unsigned i = 0; i < saver->memberships->count; i++)
        if (saver->memberships->entries[i].pool.page != NULL)
            munmap(saver->memberships->entries[i].pool.page, sizeof(struct shared_page));
    close_all_but(&saver->file);
    helper_leave_job(saver->argv, NAME);
    KERNEL(SYS_chdir, "/");
}

void cap_savers_start(const struct memberships *memberships, char *const *argv)
{
    for (unsigned i = 0; i < memberships->count; i++) {
        const struct shared_pool *pool = &memberships->entries[i].pool;
        if (pool->page == NULL || !pool_has(&pool->page->pool_state, FEATURE_CAP))
            continue;
        struct saver saver = {.memberships = memberships, .argv = argv};
        if (shared_file_reopen(&saver.file, pool) && take_duty(&saver.file) &&
            shared_file_map(&saver.file, TEXT_UNHEARD) && helper_start(stand_apart, &saver) == 0) {
            serve(&saver.file, memberships->now_ns);
            KERNEL(SYS_exit_group, 0);
        }
        shared_file_close(&saver.file);
    }
}

// Taking a pool along through a change of user.
#include <fcntl.h>

#include "core/os/kernel.h"
#include "core/shared/shared_file.h"

void shared_carry(struct shared_pool *pool)
{
    if (pool->carried != 0)
        return;
    struct shared_file file;
    long fd = -1;
    if (shared_file_reopen(&file, pool) && shared_file_lock_without_slot(&file))
        fd = KERNEL(SYS_FCNTL, file.fd, F_DUPFD_CLOEXEC, CARRIED_FIRST);
    shared_file_close(&file);
    if (fd >= CARRIED_END)
        kernel_close((int)fd);
    else if (fd >= 0)
        pool->carried = (int)fd;
}

void shared_pass_carried(const struct shared_pool *pool, bool inherit)
{
    struct shared_file file;
    if (pool->carried != 0 && shared_file_from_carried(&file, pool->carried, pool->inode))
        KERNEL(SYS_FCNTL, pool->carried, F_SETFD, inherit ? 0 : FD_CLOEXEC);
}

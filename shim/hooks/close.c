// The calls that free a descriptor number or give it a new meaning.
#include <limits.h>

#include "shim/hooks/syscall.h"
#include "shim/socket/descriptor.h"
#include "shim/state/pools.h"
#include "shim/state/process.h"
#include "shim/sys/inspect.h"
#include "shim/sys/real.h"
#include "shim/transfer/stream_table.h"

HOOK int close(int fd)
{
    if (pools_carry((unsigned)fd))
        return (int)with_errno(-EBADF);
    descriptor_closing(fd);
    return REAL_ALWAYS(close)(fd);
}

// Closes the part of the range that lies below a carried pool, and moves `*first` past that.
static void close_around_carried(unsigned *first, unsigned last)
{
    for (unsigned fd = CARRIED_FIRST; fd < CARRIED_END && fd <= last; fd++) {
        if (fd < *first || !pools_carry(fd))
            continue;
        if (KERNEL(SYS_close_range, *first, fd - 1, 0) != 0)
            for (; *first < fd; ++*first)
                kernel_close((int)*first);
        *first = fd + 1;
    }
}

bool before_close_range(unsigned *first, unsigned last, unsigned flags)
{
    const unsigned unshare = 1U << 1;
    if ((flags & ~unshare) == 0)
        descriptors_closing(*first, last);
    if (flags != 0 || *first > last)
        return true;
    close_around_carried(first, last);
    return *first <= last;
}

#if GLIBC_MINOR >= 34
HOOK int close_range(unsigned first, unsigned last, int flags)
{
    return before_close_range(&first, last, (unsigned)flags) ? REAL(close_range)(first, last, flags)
                                                             : 0;
}

HOOK void closefrom(int first)
{
    unsigned rest = (unsigned)max_i64(first, 0);
    before_close_range(&rest, UINT_MAX, 0);
    REAL(closefrom)((int)rest);
}
#endif

HOOK int dup(int from)
{
    int to = REAL(dup)(from);
    if (to >= 0)
        descriptor_copy(from, to);
    return to;
}

// A call that is going to fail must leave the target as it is.
static void before_overwriting(int from, int to)
{
    pools_make_way((unsigned)to);
    if (from != to && process_is_tracking() && kernel_file_flags(from) != -EBADF)
        descriptor_closing(to);
}

static int after_overwriting(int from, int to)
{
    if (to < 0 || from == to)
        return to;
    descriptor_copy(from, to);
    // The number may be a stream's.
    if (entry_sock(fdmap_get(&descriptors, to)))
        streams_expect_socket(false);
    return to;
}

HOOK int dup2(int from, int to)
{
    before_overwriting(from, to);
    return after_overwriting(from, REAL(dup2)(from, to));
}

HOOK int dup3(int from, int to, int flags)
{
    if ((flags & ~O_CLOEXEC) == 0)
        before_overwriting(from, to);
    return after_overwriting(from, REAL(dup3)(from, to, flags));
}

#ifdef __GLIBC__
HOOK_ALIAS(__close, close);
HOOK_ALIAS(__dup2, dup2);
#endif

#if GLIBC_MINOR >= 36
HOOK int pidfd_getfd(int pidfd, int target, unsigned flags)
{
    int fd = REAL(pidfd_getfd)(pidfd, target, flags);
    if (fd >= 0)
        descriptor_received(fd);
    return fd;
}
#endif

// It puts /dev/null on the first three descriptors without passing a hook.
HOOK int daemon(int keep_directory, int keep_descriptors)
{
    int result = REAL(daemon)(keep_directory, keep_descriptors);
    for (int fd = STDIN_FILENO; result == 0 && !keep_descriptors && fd <= STDERR_FILENO; fd++)
        descriptor_forget(fd);
    return result;
}

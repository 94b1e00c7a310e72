#include "cli/sys/descriptors.h"

#include <fcntl.h>
#include <stdbool.h>
#include <unistd.h>

#include "cli/sys/process.h"

int above_standard_fds(int fd)
{
    if (fd < 0 || fd > STDERR_FILENO)
        return fd;
    int moved = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(fd);
    return moved;
}

void let_go_of(int standard_fd)
{
    int null = open("/dev/null", O_RDWR);
    if (null < 0)
        null = open("/", O_RDONLY);
    if (null != standard_fd) {
        dup2(null, standard_fd);
        close(null);
    }
}

// Any close of a file ends the process's POSIX locks on it. The kernel names only one of a file's
// locks, so anybody's counts.
static bool may_hold_lock(int fd)
{
    struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
    return fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

void let_go_of_inherited(int fd)
{
    if (fd == STDERR_FILENO || may_hold_lock(fd))
        return;
    if (fd < STDERR_FILENO)
        let_go_of(fd);
    else
        close(fd);
}

static void let_go_if_inherited(pid_t self, int fd, void *context)
{
    (void)self;
    (void)context;
    if (fcntl(fd, F_GETFD) == 0)
        let_go_of_inherited(fd);
}

void let_go_of_all_inherited(void)
{
    process_each_fd(getpid(), let_go_if_inherited, NULL);
}

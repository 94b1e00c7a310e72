#include "shim/process/spawn_actions.h"

#include <fcntl.h>

#include "core/os/kernel.h"

#ifdef __GLIBC__

// glibc's header leaves it incomplete. It has been like this since it could change directory.
struct __spawn_action {
    enum {
        ACTION_CHDIR = 3,
        ACTION_FCHDIR = 4,
    } kind;
    union {
        int fd;
        const char *path;
        struct {
            int fd;
            const char *path;
            int flags;
            mode_t mode;
        } largest;
    };
};

int spawn_open_directory(const posix_spawn_file_actions_t *actions)
{
    int directory = AT_FDCWD;
    for (int i = 0; actions != NULL && i < actions->__used; i++) {
        const struct __spawn_action *action = &actions->__actions[i];
        bool is_by_path = action->kind == ACTION_CHDIR;
        if (!is_by_path && action->kind != ACTION_FCHDIR)
            continue;
        long next = KERNEL(SYS_openat, is_by_path ? directory : action->fd,
                           is_by_path ? action->path : ".", O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (directory >= 0)
            kernel_close(directory);
        if (next < 0)
            return -1;
        directory = (int)next;
    }
    return directory >= 0 ? directory : -1;
}

#else

int spawn_open_directory(const posix_spawn_file_actions_t *actions)
{
    (void)actions;
    return -1;
}

#endif

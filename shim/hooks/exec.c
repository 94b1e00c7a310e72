// Hooks for the exec and posix_spawn families. libc's own variants reach execve by an inner call,
// so each needs a hook.
#include "shim/process/launch.h"

#include "shim/sys/real.h"

static int call_execve(const struct launch *launch, char *const *envp)
{
    return launch->search ? REAL(execvpe)(launch->path, launch->argv, envp)
                          : REAL(execve)(launch->path, launch->argv, envp);
}

static int execute(const char *path, bool search, char *const argv[], char *const envp[])
{
    return launch_run(&(struct launch){call_execve, AT_FDCWD, path, search, argv, .envp = envp,
                                       .is_execve = true});
}

HOOK int execve(const char *path, char *const argv[], char *const envp[])
{
    return execute(path, false, argv, envp);
}

HOOK int execv(const char *path, char *const argv[])
{
    return execute(path, false, argv, environ);
}

HOOK int execvp(const char *file, char *const argv[])
{
    return execute(file, true, argv, environ);
}

HOOK int execvpe(const char *file, char *const argv[], char *const envp[])
{
    return execute(file, true, argv, envp);
}

enum list_form {
    LIST_PLAIN,
    LIST_SEARCHED,
    LIST_WITH_ENVIRONMENT,
};

static int execute_list(const char *path, enum list_form form, const char *first, va_list rest)
{
    size_t count = 1;
    va_list counted;
    va_copy(counted, rest);
    for (const char *argument = first; argument != NULL; argument = va_arg(counted, const char *))
        count++;
    va_end(counted);

    char *argv[count];
    argv[0] = (char *)first;
    for (size_t i = 1; i < count; i++)
        argv[i] = va_arg(rest, char *);
    char *const *envp = form == LIST_WITH_ENVIRONMENT ? va_arg(rest, char *const *) : environ;
    return execute(path, form == LIST_SEARCHED, argv, envp);
}

HOOK int execl(const char *path, const char *argument, ...)
{
    va_list rest;
    va_start(rest, argument);
    int result = execute_list(path, LIST_PLAIN, argument, rest);
    va_end(rest);
    return result;
}

HOOK int execlp(const char *file, const char *argument, ...)
{
    va_list rest;
    va_start(rest, argument);
    int result = execute_list(file, LIST_SEARCHED, argument, rest);
    va_end(rest);
    return result;
}

HOOK int execle(const char *path, const char *argument, ...)
{
    va_list rest;
    va_start(rest, argument);
    int result = execute_list(path, LIST_WITH_ENVIRONMENT, argument, rest);
    va_end(rest);
    return result;
}

static int call_fexecve(const struct launch *launch, char *const *envp)
{
    if (launch->path[0] != '\0') // the launcher
        return call_execve(launch, envp);
    return REAL(fexecve)(launch->fd, launch->argv, envp);
}

HOOK int fexecve(int fd, char *const argv[], char *const envp[])
{
    return launch_run(&(struct launch){call_fexecve, fd, "", .argv = argv, .envp = envp});
}

#if GLIBC_MINOR >= 34
static int call_execveat(const struct launch *launch, char *const *envp)
{
    return REAL(execveat)(launch->fd, launch->path, launch->argv, envp, launch->flags);
}

HOOK int execveat(int fd, const char *path, char *const argv[], char *const envp[], int flags)
{
    return launch_run(
        &(struct launch){call_execveat, fd, path, .argv = argv, .envp = envp, .flags = flags});
}
#endif

static int call_spawn(const struct launch *launch, char *const *envp)
{
    return (launch->search ? REAL(posix_spawnp) : REAL(posix_spawn))(
        launch->pid, launch->path, launch->actions, launch->attributes, launch->argv, envp);
}

HOOK int posix_spawn(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,
                     const posix_spawnattr_t *attributes, char *const argv[], char *const envp[])
{
    return launch_run(&(struct launch){call_spawn, AT_FDCWD, path, false, argv, envp, 0, pid,
                                       actions, .attributes = attributes});
}

HOOK int posix_spawnp(pid_t *pid, const char *file, const posix_spawn_file_actions_t *actions,
                      const posix_spawnattr_t *attributes, char *const argv[], char *const envp[])
{
    return launch_run(&(struct launch){call_spawn, AT_FDCWD, file, true, argv, envp, 0, pid,
                                       actions, .attributes = attributes});
}

#if GLIBC_MINOR >= 39
static int call_pidfd_spawn(const struct launch *launch, char *const *envp)
{
    return (launch->search ? REAL(pidfd_spawnp) : REAL(pidfd_spawn))(
        launch->pid, launch->path, launch->actions, launch->attributes, launch->argv, envp);
}

HOOK int pidfd_spawn(int *pidfd, const char *path, const posix_spawn_file_actions_t *actions,
                     const posix_spawnattr_t *attributes, char *const argv[], char *const envp[])
{
    return launch_run(&(struct launch){call_pidfd_spawn, AT_FDCWD, path, false, argv, envp, 0,
                                       pidfd, actions, .attributes = attributes});
}

HOOK int pidfd_spawnp(int *pidfd, const char *file, const posix_spawn_file_actions_t *actions,
                      const posix_spawnattr_t *attributes, char *const argv[], char *const envp[])
{
    return launch_run(&(struct launch){call_pidfd_spawn, AT_FDCWD, file, true, argv, envp, 0, pidfd,
                                       actions, .attributes = attributes});
}
#endif

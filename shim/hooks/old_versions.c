// Hooks for x86 programs that were linked against an older glibc, whose functions of the same name
// behave differently. See versions.map. The streams of glibc 2.0 have another layout, and get none.
// Nor do its lookups.
#include "shim/process/launch.h"
#include "shim/sys/real.h"

#if defined __GLIBC__ && (defined __i386__ || (defined __x86_64__ && defined __LP64__))

#ifdef __i386__
#define OLD_SPAWN "GLIBC_2.2"
#else
#define OLD_SPAWN "GLIBC_2.2.5"
#endif

// Declares old_NAME, and exports it as that version of NAME. Only the attribute survives -flto.
#if __has_attribute(symver)
#define OLD_HOOK(name, version)                                                                    \
    HOOK __attribute__((symver(#name "@" version))) __typeof__(name) old_##name
#else
#define OLD_HOOK(name, version)                                                                    \
    __asm__(".symver old_" #name ", " #name "@" version);                                          \
    HOOK __typeof__(name) old_##name
#endif

// Before glibc 2.15, these gave a file of no known format to the shell.
OLD_HOOK(posix_spawn, OLD_SPAWN);
OLD_HOOK(posix_spawnp, OLD_SPAWN);

static int call_spawn(const struct launch *launch, char *const *envp)
{
    real_function real = real_look_up(launch->search ? "posix_spawnp" : "posix_spawn", OLD_SPAWN);
    return ((__typeof__(&posix_spawn))real)(launch->pid, launch->path, launch->actions,
                                            launch->attributes, launch->argv, envp);
}

int old_posix_spawn(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,
                    const posix_spawnattr_t *attributes, char *const argv[], char *const envp[])
{
    return launch_run(&(struct launch){call_spawn, AT_FDCWD, path, false, argv, envp, 0, pid,
                                       actions, .attributes = attributes});
}

int old_posix_spawnp(pid_t *pid, const char *file, const posix_spawn_file_actions_t *actions,
                     const posix_spawnattr_t *attributes, char *const argv[], char *const envp[])
{
    return launch_run(&(struct launch){call_spawn, AT_FDCWD, file, true, argv, envp, 0, pid,
                                       actions, .attributes = attributes});
}

#ifdef __i386__
// Before glibc 2.28, this was what fcntl64 is now: its locks have 64-bit offsets.
OLD_HOOK(fcntl, "GLIBC_2.0");

int old_fcntl(int fd, int command, ...)
{
    OPTIONAL_ARGUMENT(argument, command);
    return fcntl64(fd, command, argument);
}
#endif

#endif

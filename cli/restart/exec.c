// The loader complains of a preloaded library that it cannot load, so this one leaves the
// environment of a program of another kind, and of one in a sandbox that hides it.
#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/restart/next.h"
#include "core/base/environment.h"
#include "core/base/span.h"
#include "core/exec/preload.h"
#include "core/exec/program.h"

#define PRELOAD "LD_PRELOAD"

// Its path in the list, or an empty span.
static struct span find_own_entry(const char *list)
{
    for (struct span entry, rest = span_of(list); rest.length > 0;) {
        span_split(rest, " :", &entry, &rest);
        if (entry.length < PATH_MAX &&
            memmem(entry.data, entry.length, RESTART_NAME, strlen(RESTART_NAME)))
            return entry;
    }
    return span_of(NULL);
}

static bool would_load(struct span entry, const char *file, bool search)
{
    char path[PATH_MAX];
    struct text own = text_in(path, sizeof path);
    struct program program = {.kind = PROGRAM_MISSING};
    text_add_bytes(&own, entry.data, entry.length);
    if (access(path, R_OK) != 0)
        return false;
    if (search)
        file = program_find(file, getenv("PATH"), path);
    if (file)
        program_inspect(&program, AT_FDCWD, file);
    return program.kind != PROGRAM_OTHER_ARCHITECTURE && program.kind != PROGRAM_OTHER_LIBC;
}

static bool must_leave(const char *file, bool search, char *const *envp)
{
    struct span entry = find_own_entry(environment_get(envp, PRELOAD));
    return entry.length > 0 && !would_load(entry, file, search);
}

static int exec_with(const char *file, bool search, char *const *argv, char *const *envp)
{
    return search ? NEXT(execvpe)(file, argv, envp) : NEXT(execve)(file, argv, envp);
}

static int exec_without(const char *file, bool search, char *const *argv, char *const *envp)
{
    const char *list = environment_get(envp, PRELOAD);
    struct span entry = find_own_entry(list);
    size_t count = 0;
    while (envp[count])
        count++;
    char *entries[count + 1];
    char buffer[sizeof PRELOAD "=" + strlen(list)];
    struct text shorter = text_in(buffer, sizeof buffer);
    text_add(&shorter, PRELOAD "=");
    text_add_bytes(&shorter, list, (size_t)(entry.data - list));
    text_add(&shorter, entry.data + entry.length);
    for (size_t i = 0; i <= count; i++)
        entries[i] = envp[i] && environment_value(envp[i], PRELOAD) ? buffer : envp[i];
    return exec_with(file, search, argv, entries);
}

// An exec stops too, for the sake of set-user-ID programs.
static int exec(const char *file, bool search, char *const *argv, char *const *envp){
    RETURN_UNINTERRUPTED(must_leave(file, search, envp) ? exec_without(file, search, argv, envp)
                                                        : exec_with(file, search, argv, envp),
                         true)}

EXPORTED int execve(const char *path, char *const argv[], char *const envp[])
{
    return exec(path, false, argv, envp);
}

EXPORTED int execv(const char *path, char *const argv[])
{
    return exec(path, false, argv, environ);
}

EXPORTED int execvp(const char *file, char *const argv[])
{
    return exec(file, true, argv, environ);
}

EXPORTED int execvpe(const char *file, char *const argv[], char *const envp[])
{
    return exec(file, true, argv, envp);
}

EXPORTED int fexecve(int fd, char *const argv[], char *const envp[])
{
    RETURN_UNINTERRUPTED(NEXT(fexecve)(fd, argv, envp), true)
}

static int exec_list(const char *file, bool search, bool has_envp, const char *first, va_list rest)
{
    va_list counted;
    size_t count = 0;
    va_copy(counted, rest);
    for (const char *word = first; word != NULL; word = va_arg(counted, const char *))
        count++;
    va_end(counted);
    char *argv[count + 1];
    argv[0] = (char *)first;
    for (size_t i = 1; i <= count; i++)
        argv[i] = va_arg(rest, char *);
    return exec(file, search, argv, has_envp ? va_arg(rest, char *const *) : environ);
}

#define RETURN_EXEC_LIST(file, search, has_envp, first)                                            \
    va_list rest;                                                                                  \
    va_start(rest, first);                                                                         \
    int result = exec_list(file, search, has_envp, first, rest);                                   \
    va_end(rest);                                                                                  \
    return result

EXPORTED int execl(const char *path, const char *first, ...)
{
    RETURN_EXEC_LIST(path, false, false, first);
}

EXPORTED int execlp(const char *file, const char *first, ...)
{
    RETURN_EXEC_LIST(file, true, false, first);
}

EXPORTED int execle(const char *path, const char *first, ...)
{
    RETURN_EXEC_LIST(path, false, true, first);
}

#include "cli/relay/setid/exec_check.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "cli/relay/loop/loop.h"
#include "cli/sys/credentials.h"
#include "cli/sys/process.h"
#include "cli/sys/thread.h"
#include "core/base/base.h"
#include "core/base/file_name.h"

#define PAGE_MIN_BYTES 4096

static int finds[2] = {-1, -1}; // a pipe of pointers, to the relay's own thread
static void (*on_found)(struct privileged_exec *exec);

// A page at a time, since the next may not be there.
static bool read_path(struct notification *notification, char path[PATH_MAX])
{
    uint64_t pointer = notification->argument[exec_path_index(notification)];
    for (size_t done = 0, size; done < PATH_MAX; done += size) {
        size = min_u64(PAGE_MIN_BYTES - (pointer + done) % PAGE_MIN_BYTES, PATH_MAX - done);
        if (notification_read(notification, pointer + done, path + done, size) != 0)
            return false;
        if (memchr(path + done, '\0', size))
            return true;
    }
    return false;
}

// What leads through the caller's descriptors is made absolute, since the exec may close those.
static bool resolve(const struct notification *notification, char path[PATH_MAX],
                    char seen_from_here[2 * PATH_MAX])
{
    int fd = notification->kind == CALL_EXECVEAT ? (int)notification->argument[0] : AT_FDCWD;
    char start[PROCESS_PATH_SIZE] = "";
    char name[PROCESS_PATH_SIZE / 2];
    struct span rest = span_of(path);
    if (file_take_fd_directory(&rest)) {
        snprintf(seen_from_here, 2 * PATH_MAX, "/proc/%d/fd/%s", notification->thread, rest.data);
        return realpath(seen_from_here, path);
    }
    snprintf(name, sizeof name, "fd/%d", fd);
    if (path[0] != '/')
        process_path(start, notification->thread, fd == AT_FDCWD ? "cwd" : name);
    snprintf(seen_from_here, 2 * PATH_MAX, "%s%s%s", start, *start && *path ? "/" : "", path);
    return path[0] == '/' || fd == AT_FDCWD || realpath(seen_from_here, path);
}

static bool has_privileges(struct privileged_exec *exec)
{
    char seen_from_here[2 * PATH_MAX];
    if (!read_path(&exec->notification, exec->path) ||
        !resolve(&exec->notification, exec->path, seen_from_here))
        return false;
    program_inspect(&exec->program, AT_FDCWD, seen_from_here);
    return (exec->program.kind == PROGRAM_SET_ID || exec->program.kind == PROGRAM_CAPABLE) &&
           access(seen_from_here, X_OK) == 0;
}

static void *look(void *argument)
{
    struct privileged_exec *exec = argument;
    // Whether a file gives privileges depends on who runs it.
    bool has_begun = credentials_begin(exec->notification.thread);
    bool is_find = has_privileges(exec);
    credentials_end(has_begun);
    if (is_find && write(finds[1], &argument, sizeof argument) > 0)
        return NULL;
    notification_answer(&exec->notification, CALL_PROCEEDS);
    free(exec);
    return NULL;
}

static void on_find(struct io_handler *handler, uint32_t events)
{
    void *exec;
    (void)handler;
    (void)events;
    if (read(finds[0], &exec, sizeof exec) > 0)
        on_found(exec);
}

int exec_check_begin(const struct notification *notification,
                     void (*found)(struct privileged_exec *exec))
{
    static struct io_handler handler = {on_find};
    on_found = found;
    if (finds[0] < 0 && pipe2(finds, O_CLOEXEC) == 0)
        loop_add(finds[0], EPOLLIN, &handler);
    struct privileged_exec *exec = malloc(sizeof *exec);
    if (exec) {
        exec->notification = *notification;
        if (thread_start_detached(look, exec))
            return CALL_IS_BLOCKED;
    }
    free(exec);
    return CALL_PROCEEDS;
}

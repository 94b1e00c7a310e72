#include "cli/relay/trap/caller.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "cli/relay/trap/abilities.h"
#include "cli/relay/trap/kept_copies.h"
#include "cli/sys/clock.h"
#include "cli/sys/credentials.h"
#include "cli/sys/process.h"
#include "cli/sys/sockets.h"
#include "core/exec/program.h"

#define CALLERS 32

// Far too short for a thread's number to come round again.
#define MEMORY_NS (100 * NS_PER_MS)

// However many descriptors a process has, looking through them takes a hundredth of the time.
#define HABIT_NS_PER_COST 100
#define GUESS_NS_PER_COST 20

// Until an epoll set that was asked for can be seen.
#define CREATION_NS (10 * NS_PER_MS)

struct caller {
    pid_t thread;
    int64_t expires_ns;
    int pidfd;              // or -1
    pid_t process;          // or 0
    enum program_kind kind; // or PROGRAM_MISSING
    enum epoll_habit habit;
    int64_t habit_expires_ns;
    int64_t new_set_until_ns;
};

struct epoll_tally {
    unsigned sets;
    unsigned edges;
    unsigned levels;
};

static struct caller callers[CALLERS];

static struct caller *recall(pid_t thread)
{
    struct caller *caller = &callers[thread % CALLERS];
    int64_t now_ns = clock_now_ns();
    if (caller->thread == thread && now_ns < caller->expires_ns)
        return caller;
    if (caller->thread != 0)
        close_and_clear(&caller->pidfd);
    struct caller fresh = {.thread = thread, .expires_ns = now_ns + MEMORY_NS, .pidfd = -1};
    if (caller->thread == thread) {
        fresh.habit = caller->habit;
        fresh.habit_expires_ns = caller->habit_expires_ns;
        fresh.new_set_until_ns = caller->new_set_until_ns;
    }
    *caller = fresh;
    return caller;
}

void caller_forget(pid_t thread)
{
    struct caller *caller = recall(thread);
    caller->expires_ns = caller->habit_expires_ns = 0;
}

int caller_copy_fd(pid_t thread, int fd)
{
    if (!abilities.may_copy_fds) {
        errno = EPERM;
        return kept_copy_take(thread, caller_process(thread), fd);
    }
    struct caller *caller = recall(thread);
    if (caller->pidfd < 0)
        caller->pidfd = process_open_pidfd(thread);
    return caller->pidfd < 0
               ? -1
               : (int)INSPECTING(thread, syscall(SYS_pidfd_getfd, caller->pidfd, fd, 0));
}

pid_t caller_process(pid_t thread)
{
    struct caller *caller = recall(thread);
    if (caller->process == 0)
        caller->process = process_of(thread);
    return caller->process;
}

static enum program_kind kind_of(pid_t thread)
{
    struct caller *caller = recall(thread);
    if (caller->kind == PROGRAM_MISSING) {
        char path[PROCESS_PATH_SIZE];
        struct program program;
        bool has_begun = credentials_begin_to_inspect(thread);
        program_inspect(&program, AT_FDCWD, process_path(path, thread, "exe"));
        credentials_end(has_begun);
        caller->kind = program.kind;
    }
    return caller->kind;
}

bool caller_is_go(pid_t thread)
{
    enum program_kind kind = kind_of(thread);
    return kind == PROGRAM_GO || kind == PROGRAM_STATIC_GO;
}

// An entry reads "tfd: 5 events: 80000019 data: ...". Those for a program's own wake-ups are
// level-triggered in any case, so only sockets count.
static void tally_entry(pid_t process, const char *line, struct epoll_tally *tally)
{
    static const char fd_label[] = "tfd:";
    static const char events_label[] = "events:";
    const char *events = strstr(line, events_label);
    if (strncmp(line, fd_label, strlen(fd_label)) != 0 || !events)
        return;
    if (strtoul(events + strlen(events_label), NULL, 16) & EPOLLET)
        tally->edges++;
    else if (process_socket_inode(process, (int)strtol(line + strlen(fd_label), NULL, 10)) != 0)
        tally->levels++;
}

static void tally_set(pid_t process, int fd, void *context)
{
    struct epoll_tally *tally = context;
    char path[PROCESS_PATH_SIZE];
    char line[160];
    if (tally->levels > 0 || !process_fd_is(process, fd, "anon_inode:[eventpoll]"))
        return;
    tally->sets++;
    snprintf(line, sizeof line, "fdinfo/%d", fd);
    FILE *entries = INSPECTING(process, fopen(process_path(path, process, line), "re"));
    if (!entries)
        return;
    while (tally->levels == 0 && fgets(line, sizeof line, entries))
        tally_entry(process, line, tally);
    fclose(entries);
}

// Returns whether the answer may last: an empty set says nothing yet.
static bool find_habit(struct caller *caller, int64_t now_ns)
{
    struct epoll_tally tally = {.sets = now_ns < caller->new_set_until_ns};
    if (!process_each_fd(caller->thread, tally_set, &tally))
        tally.levels++;
    if (tally.levels == 0 && tally.sets == 0)
        caller->habit = EPOLL_HARMLESS;
    else
        caller->habit = tally.levels == 0 && tally.edges > 0 ? EPOLL_EDGES : EPOLL_LEVELS;
    return caller->habit != EPOLL_LEVELS || tally.levels > 0;
}

enum epoll_habit caller_epoll_habit(pid_t process)
{
    if (caller_is_go(process))
        return EPOLL_HARMLESS;
    struct caller *caller = recall(process);
    int64_t now_ns = clock_now_ns();
    if (now_ns >= caller->habit_expires_ns) {
        int64_t before_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
        int64_t factor = find_habit(caller, now_ns) ? HABIT_NS_PER_COST : GUESS_NS_PER_COST;
        int64_t cost_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns;
        caller->habit_expires_ns = now_ns + cost_ns * factor;
    }
    return caller->habit;
}

// It does if it loads the restart library, and has an epoll set.
static bool announces_closes(pid_t thread)
{
    return kind_of(thread) == PROGRAM_ORDINARY;
}

void caller_expect_epoll(pid_t process)
{
    struct caller *caller = recall(process);
    caller->new_set_until_ns = clock_now_ns() + CREATION_NS;
    if (caller->habit == EPOLL_HARMLESS)
        caller->habit_expires_ns = 0;
    if (!abilities.may_copy_fds && !caller_is_go(process))
        kept_copies_drop_of(process);
}

void caller_keep_copy(pid_t thread, int fd, int socket)
{
    if (abilities.may_copy_fds)
        return;
    pid_t process = caller_process(thread);
    if (caller_epoll_habit(process) == EPOLL_HARMLESS ||
        (socket_kind(socket) == SOCKET_UDP && announces_closes(thread)))
        kept_copy_add(process, fd, socket);
}

#include "cli/relay/trap/watched_numbers.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/relay/trap/caller.h"
#include "cli/sys/process.h"

#define MARGIN_NUMBERS 512
#define MARGIN_STEP 64

// A directory of threads has two links, and one more for each thread.
#define LINKS_OF_ONE_THREAD 3

const struct number_range watched_ranges[RANGES] = {{928, 64}, {15360, 1024}};

bool number_is_watched(int fd)
{
    for (const struct number_range *range = watched_ranges; range < watched_ranges + RANGES;
         range++) {
        if (fd >= range->first && fd < range->first + range->count)
            return true;
    }
    return false;
}

enum number_use number_use(pid_t thread, int fd)
{
    static const char prefix[] = "socket:";
    char target[sizeof prefix] = "";
    char name[16];
    snprintf(name, sizeof name, "fd/%d", fd);
    if (process_read_link(thread, name, target, sizeof target - 1) < 0)
        return errno == ENOENT ? NUMBER_FREE : NUMBER_HIDDEN;
    return strcmp(target, prefix) == 0 ? NUMBER_SOCKET : NUMBER_OTHER;
}

static bool is_only_thread(pid_t thread)
{
    char path[PROCESS_PATH_SIZE];
    struct stat threads;
    return stat(process_path(path, thread, ".."), &threads) == 0 &&
           threads.st_nlink == LINKS_OF_ONE_THREAD;
}

// The kernel replaces whatever has the number, so no other thread may take it after the relay has
// found it free. Threads get the lowest free number, and must be hundreds away from this one.
static bool is_out_of_reach(pid_t thread, const struct number_range *range)
{
    if (is_only_thread(thread))
        return true;
    for (int below = MARGIN_NUMBERS; below > 0; below -= MARGIN_STEP) {
        if (number_use(thread, range->first - below) != NUMBER_FREE)
            return false;
    }
    return true;
}

// The search goes on from where the last one ended, which is usually free.
static int find_free(pid_t thread, const struct number_range *range, int least)
{
    static unsigned cursor;
    for (int tries = 0; tries < range->count; tries++) {
        int fd = range->first + (int)(cursor++ % (unsigned)range->count);
        if (fd >= least && number_use(thread, fd) == NUMBER_FREE)
            return fd;
    }
    return -1;
}

// The kernel refuses a number beyond the thread's limit. A call that was withdrawn needs no answer.
static bool give_from(const struct number_range *range, const struct notification *notification,
                      int socket, int least, bool close_on_exec)
{
    if (!is_out_of_reach(notification->thread, range))
        return false;
    int fd = find_free(notification->thread, range, least);
    return (fd >= 0 &&
            notification_answer_with_fd_at(notification, socket, fd, close_on_exec) >= 0) ||
           !notification_is_waiting(notification);
}

// A high number would overrun the sets of select, which Go and programs with epoll sets do without.
// Go opens files fast and in many threads, so it starts there.
bool watched_numbers_give(const struct notification *notification, int socket, int least,
                          bool close_on_exec)
{
    const struct number_range *low = &watched_ranges[RANGE_LOW];
    const struct number_range *high = &watched_ranges[RANGE_HIGH];
    pid_t thread = notification->thread;
    if (caller_is_go(thread))
        return give_from(high, notification, socket, least, close_on_exec) ||
               give_from(low, notification, socket, least, close_on_exec);
    return give_from(low, notification, socket, least, close_on_exec) ||
           (caller_epoll_habit(caller_process(thread)) != EPOLL_HARMLESS &&
            give_from(high, notification, socket, least, close_on_exec));
}

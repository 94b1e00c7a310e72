#include "cli/stand_in/forward.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>
#include <utlist.h>

#include "cli/stand_in/group_watch.h"
#include "cli/sys/clock.h"
#include "core/base/base.h"

// systemd signals a service's main process first, and the others one by one.
#define HOLD_NS (50 * NS_PER_MS)

// A command that leaves its process group does so early, so each look comes twice as late.
#define FIRST_GROUP_LOOK_NS (10 * NS_PER_MS)

struct held {
    struct signalfd_siginfo info;
    int64_t due_ns;
    struct held *prev, *next;
};

static pid_t command;
static struct held *queue;
static struct held *sightings; // the group watch's, which have yet to reach the launcher
static bool command_has_left_group;
static int64_t started_ns;
static int64_t group_look_ns;
static void (*on_refusal)(const struct signalfd_siginfo *info);

void forward_to(pid_t pid)
{
    command = pid;
    started_ns = clock_now_ns();
    group_look_ns = started_ns + FIRST_GROUP_LOOK_NS;
}

void forward_on_refusal(void (*handler)(const struct signalfd_siginfo *info))
{
    on_refusal = handler;
}

static void add(struct held **list, const struct signalfd_siginfo *info)
{
    struct held *held = malloc(sizeof *held);
    if (!held)
        return;
    *held = (struct held){.info = *info, .due_ns = clock_now_ns() + HOLD_NS};
    DL_APPEND(*list, held);
}

static void drop(struct held **list, struct held *held)
{
    DL_DELETE(*list, held);
    free(held);
}

static bool is_same(const struct signalfd_siginfo *one, const struct signalfd_siginfo *other)
{
    return one->ssi_signo == other->ssi_signo && one->ssi_pid == other->ssi_pid;
}

// The kernel merges a standard signal with one that is pending, so the counts may differ.
static bool drop_same(struct held **list, const struct signalfd_siginfo *info)
{
    bool found = false;
    struct held *held;
    struct held *next;
    DL_FOREACH_SAFE (*list, held, next) {
        if (is_same(&held->info, info) && (!found || (int)info->ssi_signo < SIGRTMIN)) {
            drop(list, held);
            found = true;
        }
    }
    return found;
}

void forward_forget_stops(void)
{
    struct held *held;
    struct held *next;
    DL_FOREACH_SAFE (queue, held, next) {
        uint32_t number = held->info.ssi_signo;
        if (number == SIGTSTP || number == SIGTTIN || number == SIGTTOU)
            drop(&queue, held);
    }
}

void forward_hold(const struct signalfd_siginfo *info)
{
    if (info->ssi_signo == SIGCONT)
        forward_forget_stops();
    while (sightings && sightings->due_ns < clock_now_ns())
        drop(&sightings, sightings);
    if (!drop_same(&sightings, info))
        add(&queue, info);
}

// What goes to the launcher's group then misses the command, and must miss the group watch too.
// True if that is news.
static bool notice_departure(void)
{
    if (command_has_left_group || getpgid(command) == getpgrp())
        return false;
    command_has_left_group = true;
    group_watch_leave_group();
    return true;
}

static void hear_group_watch(void)
{
    struct signalfd_siginfo info;
    while (group_watch_next(&info)) {
        if (command != 0 && notice_departure())
            continue;
        if (!drop_same(&queue, &info))
            add(&sightings, &info);
    }
}

static void send_oldest(void)
{
    const struct signalfd_siginfo *info = &queue->info;
    int result = info->ssi_code == SI_QUEUE
                     ? sigqueue(command, (int)info->ssi_signo,
                                (union sigval){.sival_ptr = (void *)(uintptr_t)info->ssi_ptr})
                     : kill(command, (int)info->ssi_signo);
    if (result != 0 && errno == EPERM && on_refusal)
        on_refusal(info);
    drop(&queue, queue);
}

int64_t forward_due_ns(void)
{
    if (command == 0)
        return NEVER_NS;
    return min_i64(queue ? queue->due_ns : NEVER_NS, group_look_ns);
}

void forward_advance(void)
{
    int64_t now_ns = clock_now_ns();
    if (command != 0 && queue && queue->due_ns <= now_ns)
        group_watch_catch_up();
    hear_group_watch();
    while (command != 0 && queue && queue->due_ns <= now_ns)
        send_oldest();
    if (command != 0 && group_look_ns <= now_ns) {
        notice_departure();
        group_look_ns = command_has_left_group ? NEVER_NS : now_ns + (now_ns - started_ns);
    }
}

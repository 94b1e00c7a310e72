#include "cli/relay/job/process_list.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/relay/loop/loop.h"
#include "cli/relay/trap/abilities.h"
#include "cli/relay/trap/kept_copies.h"
#include "cli/sys/clock.h"
#include "cli/sys/process.h"
#include "cli/sys/sockets.h"
#include "core/base/file_name.h"
#include "core/base/hash.h"
#include "core/shared/shared_host.h"

// How stale a name or a time waited may be.
#define RENEWAL_NS (100 * NS_PER_MS)

// It stays listed after its end for as long as its sockets have bytes to deliver.
struct listed {
    struct io_handler handler;
    pid_t process;
    int pidfd; // -1 once it has ended
    uint32_t step;
    bool is_leaving;
    bool is_listed;
    int tie[2]; // or -1
    unsigned attributions;
    struct shared_slot *slots[POOLS_MAX]; // one for each host, or NULL
    struct meter *meter;                  // of the innermost that is not for a job's own limits
    int64_t named_ns;
    unsigned waiting[DIRECTIONS]; // flows
    int64_t metered_ns;
    UT_hash_handle hh;
};

static void meter_all(void);

static const struct memberships *pools;
static void (*note_leader_end)(struct step *step);
static struct shared_host hosts[POOLS_MAX];
static unsigned depths[POOLS_MAX];
static unsigned host_count;
static struct listed *by_process;
static struct timer meter_timer = {.ring = meter_all};

// As the shim names a process. False for one that has ended, or is in the middle of an exec.
static bool read_name(pid_t process, char name[MEMBER_NAME_SIZE + 1])
{
    char words[PATH_MAX];
    int fd = process_open(process, "cmdline", O_RDONLY);
    ssize_t length = fd < 0 ? 0 : read(fd, words, sizeof words - 1);
    close_and_clear(&fd);
    if (length <= 0)
        return false;
    words[length] = '\0';
    // A server may have made a title of it, such as "nginx: master process /usr/sbin/nginx".
    char *title = strstr(words, ": ");
    if (title != NULL)
        *title = '\0';
    const char *base = file_name(words);
    *(char *)mempcpy(name, base, strnlen(base, MEMBER_NAME_SIZE)) = '\0';
    return true;
}

static void dismiss(struct listed *listed)
{
    for (unsigned i = 0; i < host_count; i++) {
        if (listed->slots[i])
            shared_host_dismiss(&hosts[i], listed->slots[i]);
        listed->slots[i] = NULL;
    }
    listed->meter = NULL;
    listed->is_listed = false;
}

static void forget_if_gone(struct listed *listed)
{
    if (listed->pidfd >= 0 || listed->attributions > 0)
        return;
    dismiss(listed);
    if (listed->hh.tbl && by_process)
        HASH_DEL(by_process, listed);
    free(listed);
}

static void mark_leaving(struct listed *listed)
{
    if (!listed->is_leaving)
        step_count_process(listed->step, -1);
    listed->is_leaving = true;
}

// The ends of a tie signal nobody once the process has gone.
static void on_end(struct io_handler *handler, uint32_t events)
{
    struct listed *listed = CONTAINER_OF(handler, struct listed, handler);
    (void)events;
    loop_forget(listed->pidfd);
    close_and_clear(&listed->pidfd);
    close_and_clear(&listed->tie[0]);
    close_and_clear(&listed->tie[1]);
    mark_leaving(listed);
    kept_copies_drop_of(listed->process);
    struct step *step = step_find(listed->step);
    if (step && step->leader == listed->process)
        note_leader_end(step);
    forget_if_gone(listed);
}

static struct listed *find(pid_t process)
{
    struct listed *listed;
    HASH_FIND(hh, by_process, &process, sizeof process, listed);
    return listed;
}

static struct listed *admit(pid_t process)
{
    struct listed *listed = calloc(1, sizeof *listed);
    if (!listed)
        return NULL;
    listed->handler.ready = on_end;
    listed->process = process;
    listed->step = step_attended();
    listed->tie[0] = listed->tie[1] = -1;
    listed->pidfd = process_open_pidfd_of_process(process);
    HASH_ADD(hh, by_process, process, sizeof process, listed);
    if (!listed->hh.tbl || !loop_add(listed->pidfd, EPOLLIN, &listed->handler)) {
        close_and_clear(&listed->pidfd);
        forget_if_gone(listed);
        return NULL;
    }
    step_count_process(listed->step, 1);
    return listed;
}

static void list_as(struct listed *listed, const char *name)
{
    for (unsigned i = 0; i < host_count; i++) {
        if (listed->slots[i])
            shared_slot_rename(listed->slots[i], name);
        else if (!listed->is_listed)
            listed->slots[i] = shared_host_admit(&hosts[i], listed->process, name, depths[i]);
        if (listed->slots[i] && !hosts[i].pool->is_own)
            listed->meter = &listed->slots[i]->meter;
    }
    listed->is_listed = true;
    listed->named_ns = clock_now_ns();
}

// NULL if it has ended.
static struct listed *find_or_admit(pid_t process)
{
    char name[MEMBER_NAME_SIZE + 1];
    for (unsigned i = 0; i < host_count; i++)
        shared_host_follow(&hosts[i]);
    struct listed *listed = find(process);
    if (!listed)
        listed = admit(process);
    if (listed && !listed->is_leaving && host_count > 0 &&
        clock_now_ns() >= listed->named_ns + RENEWAL_NS && read_name(process, name))
        list_as(listed, name);
    return listed;
}

void process_list_note(pid_t process)
{
    find_or_admit(process);
}

// An earlier process of that number may be listed still, for the sake of its sockets.
void process_list_admit_leader(const struct step *step)
{
    struct listed *listed = find(step->leader);
    if (listed && by_process) {
        HASH_DEL(by_process, listed);
        listed->hh.tbl = NULL;
    }
    if ((listed = admit(step->leader)))
        list_as(listed, step->program);
}

void process_list_note_arrival(void)
{
    for (unsigned i = 0; i < host_count; i++)
        shared_withdraw_arrival(hosts[i].pool);
}

// A leader may have children from before it was one. The relay itself is one, if that is process 1.
static bool is_under_filter(pid_t child)
{
    static const char label[] = "\nSeccomp_filters:";
    return child != getpid() &&
           (abilities.listener_error == EBUSY ||
            process_status_number(child, label, 10) > process_status_number(getpid(), label, 10));
}

static void note_child(pid_t child, void *context)
{
    (void)context;
    if (!find(child) && process_state(child) != 'Z' && is_under_filter(child))
        find_or_admit(child);
}

void process_list_note_exit(pid_t process)
{
    struct listed *listed = find(process);
    if (listed && listed->is_leaving)
        return;
    process_each_child(process, note_child, NULL);
    if (listed)
        mark_leaving(listed);
}

// Those that are admitted meanwhile come last.
void process_list_each(bool (*visit)(pid_t process, void *context), void *context)
{
    uint32_t attended = step_attended();
    for (struct listed *listed = by_process; listed; listed = listed->hh.next) {
        step_attend(listed->step);
        if (listed->pidfd >= 0 && visit(listed->process, context))
            process_each_child(listed->process, note_child, NULL);
    }
    step_attend(attended);
}

// Whichever end the kernel closes first wakes the other.
void process_list_tie(pid_t process)
{
    struct listed *listed = find_or_admit(process);
    if (!listed || listed->tie[0] >= 0 ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, listed->tie) != 0)
        return;
    for (int i = 0; i < 2; i++) {
        fcntl(listed->tie[i], F_SETOWN, process);
        fcntl(listed->tie[i], F_SETSIG, SIGKILL);
        fcntl(listed->tie[i], F_SETFL, O_ASYNC);
    }
}

void process_list_open(const struct memberships *memberships,
                       void (*on_leader_end)(struct step *step))
{
    note_leader_end = on_leader_end;
    pools = memberships;
    for (unsigned i = 0; i < memberships->count; i++) {
        const struct shared_pool *pool = &memberships->entries[i].pool;
        int carried = pool->carried != 0 ? pool->carried : -1;
        if (pool->page && shared_host_open(&hosts[host_count], pool, carried))
            depths[host_count++] = i;
    }
}

// Its own slot goes on adding up all its steps, for STATS.
void process_list_hide_relay(void)
{
    for (unsigned i = 0; i < pools->count; i++) {
        if (pools->entries[i].pool.slot)
            shared_slot_hide(pools->entries[i].pool.slot);
    }
}

void process_list_close(void)
{
    for (struct listed *listed = by_process; listed; listed = listed->hh.next)
        dismiss(listed);
}

// A process waits while any of its flows does.
static void meter_waiting(struct listed *listed)
{
    int64_t now_ns = clock_now_ns();
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        if (listed->waiting[direction] == 0 || !listed->meter)
            continue;
        ADD_RELAXED(&listed->meter->waited_ns[direction], (uint64_t)(now_ns - listed->metered_ns));
        timer_set(&meter_timer, now_ns + RENEWAL_NS);
    }
    listed->metered_ns = now_ns;
}

static void meter_all(void)
{
    for (struct listed *listed = by_process; listed; listed = listed->hh.next)
        meter_waiting(listed);
}

static void set_waiting(struct attribution *attribution, enum direction direction, bool is_waiting)
{
    if (!attribution->listed || attribution->is_waiting[direction] == is_waiting)
        return;
    meter_waiting(attribution->listed);
    attribution->listed->waiting[direction] += is_waiting ? 1 : -1;
    attribution->is_waiting[direction] = is_waiting;
    timer_set(&meter_timer, attribution->listed->metered_ns + RENEWAL_NS);
}

void attribution_note_flow(struct attribution *attribution, const struct flow *flow)
{
    set_waiting(attribution, flow->direction, flow_is_waiting(flow));
}

void attribution_count(const struct attribution *attribution, const struct route *route,
                       enum direction direction, uint64_t bytes)
{
    if (attribution->listed && attribution->listed->meter && !route->direction[direction].exempt)
        ADD_RELAXED(&attribution->listed->meter->bytes[direction], bytes);
}

void attribution_close(struct attribution *attribution)
{
    struct listed *listed = attribution->listed;
    for (int direction = UP; direction < DIRECTIONS; direction++)
        set_waiting(attribution, direction, false);
    *attribution = (struct attribution){0};
    if (listed) {
        listed->attributions--;
        forget_if_gone(listed);
    }
}

void attribution_assign(struct attribution *attribution, pid_t process)
{
    if (process == 0 || process == attribution->process)
        return;
    attribution_close(attribution);
    attribution->process = process;
    attribution->listed = find_or_admit(process);
    if (attribution->listed)
        attribution->listed->attributions++;
}

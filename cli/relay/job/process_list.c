#include "cli/relay/job/process_list.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/clock.h"
#include "cli/relay/loop/loop.h"
#include "cli/relay/trap/kept_copies.h"
#include "cli/sys/process.h"
#include "cli/sys/sockets.h"
#include "core/base/hash.h"
#include "core/shared/shared_host.h"
#include "core/shared/side_pool.h"

// How stale a name or a time waited may be.
#define RENEWAL_NS (100 * NS_PER_MS)

// It stays listed after its end for as long as its sockets have bytes to deliver.
struct guest {
    struct io_handler handler;
    pid_t process;
    int pidfd; // -1 once it has ended
    uint32_t step;
    bool is_leaving;
    bool is_listed;
    int tie[2]; // or -1
    unsigned tabs;
    struct shared_slot *slots[POOLS_MAX]; // one for each host, or NULL
    struct meter *meter;                  // of the innermost that is no side pool
    int64_t named_ns;
    unsigned waiting[DIRECTIONS]; // flows
    int64_t metered_ns;
    UT_hash_handle hh;
};

static void meter_all(void);

static const struct memberships *pools;
static struct shared_host hosts[POOLS_MAX];
static unsigned depths[POOLS_MAX];
static unsigned host_count;
static struct guest *guests;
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
    const char *base = basename(words);
    *(char *)mempcpy(name, base, strnlen(base, MEMBER_NAME_SIZE)) = '\0';
    return true;
}

static void dismiss(struct guest *guest)
{
    for (unsigned i = 0; i < host_count; i++) {
        if (guest->slots[i])
            shared_host_dismiss(&hosts[i], guest->slots[i]);
        guest->slots[i] = NULL;
    }
    guest->meter = NULL;
    guest->is_listed = false;
}

static void forget_if_gone(struct guest *guest)
{
    if (guest->pidfd >= 0 || guest->tabs > 0)
        return;
    dismiss(guest);
    if (guest->hh.tbl && guests)
        HASH_DEL(guests, guest);
    free(guest);
}

static void mark_leaving(struct guest *guest)
{
    if (!guest->is_leaving)
        step_count_process(guest->step, -1);
    guest->is_leaving = true;
}

// The ends of a tie signal nobody once the process has gone.
static void on_end(struct io_handler *handler, uint32_t events)
{
    struct guest *guest = CONTAINER_OF(handler, struct guest, handler);
    (void)events;
    loop_forget(guest->pidfd);
    close_and_clear(&guest->pidfd);
    close_and_clear(&guest->tie[0]);
    close_and_clear(&guest->tie[1]);
    mark_leaving(guest);
    spares_drop_of(guest->process);
    forget_if_gone(guest);
}

static struct guest *find(pid_t process)
{
    struct guest *guest;
    HASH_FIND(hh, guests, &process, sizeof process, guest);
    return guest;
}

static struct guest *admit(pid_t process)
{
    struct guest *guest = calloc(1, sizeof *guest);
    if (!guest)
        return NULL;
    guest->handler.ready = on_end;
    guest->process = process;
    guest->step = step_attended();
    guest->tie[0] = guest->tie[1] = -1;
    guest->pidfd = process_open_pidfd_of_process(process);
    HASH_ADD(hh, guests, process, sizeof process, guest);
    if (!guest->hh.tbl || !loop_add(guest->pidfd, EPOLLIN, &guest->handler)) {
        close_and_clear(&guest->pidfd);
        forget_if_gone(guest);
        return NULL;
    }
    step_count_process(guest->step, 1);
    return guest;
}

static void list_as(struct guest *guest, const char *name)
{
    for (unsigned i = 0; i < host_count; i++) {
        if (guest->slots[i])
            shared_slot_rename(guest->slots[i], name);
        else if (!guest->is_listed)
            guest->slots[i] = shared_host_admit(&hosts[i], guest->process, name, depths[i]);
        if (guest->slots[i] && !side_pool_is_named(hosts[i].pool->name))
            guest->meter = &guest->slots[i]->meter;
    }
    guest->is_listed = true;
    guest->named_ns = clock_now_ns();
}

// NULL if it has ended.
static struct guest *find_or_admit(pid_t process)
{
    char name[MEMBER_NAME_SIZE + 1];
    struct guest *guest = find(process);
    if (!guest)
        guest = admit(process);
    if (guest && !guest->is_leaving && host_count > 0 &&
        clock_now_ns() >= guest->named_ns + RENEWAL_NS && read_name(process, name))
        list_as(guest, name);
    return guest;
}

void roster_note(pid_t process)
{
    find_or_admit(process);
}

// An earlier process of that number may be listed still, for the sake of its sockets.
void roster_admit_leader(const struct step *step)
{
    struct guest *guest = find(step->leader);
    if (guest && guests) {
        HASH_DEL(guests, guest);
        guest->hh.tbl = NULL;
    }
    if ((guest = admit(step->leader)))
        list_as(guest, step->program);
}

void roster_note_arrival(void)
{
    for (unsigned i = 0; i < host_count; i++)
        shared_withdraw_arrival(hosts[i].pool);
}

// The relay is the child of a step that is process 1.
static void note_child(pid_t child, void *context)
{
    (void)context;
    if (child != getpid() && !find(child) && process_state(child) != 'Z')
        find_or_admit(child);
}

void roster_note_exit(pid_t process)
{
    struct guest *guest = find(process);
    if (guest && guest->is_leaving)
        return;
    process_each_child(process, note_child, NULL);
    if (guest)
        mark_leaving(guest);
}

// Those that are admitted meanwhile come last.
void roster_each(bool (*visit)(pid_t process, void *context), void *context)
{
    uint32_t attended = step_attended();
    for (struct guest *guest = guests; guest; guest = guest->hh.next) {
        step_attend(guest->step);
        if (guest->pidfd >= 0 && visit(guest->process, context))
            process_each_child(guest->process, note_child, NULL);
    }
    step_attend(attended);
}

// Whichever end the kernel closes first wakes the other.
void roster_tie(pid_t process)
{
    struct guest *guest = find_or_admit(process);
    if (!guest || guest->tie[0] >= 0 ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, guest->tie) != 0)
        return;
    for (int i = 0; i < 2; i++) {
        fcntl(guest->tie[i], F_SETOWN, process);
        fcntl(guest->tie[i], F_SETSIG, SIGKILL);
        fcntl(guest->tie[i], F_SETFL, O_ASYNC);
    }
}

void roster_open(const struct memberships *memberships)
{
    pools = memberships;
    for (unsigned i = 0; i < memberships->count; i++) {
        const struct shared_pool *pool = &memberships->entries[i].pool;
        int carried = pool->carried != 0 ? pool->carried : -1;
        if (pool->page && shared_host_open(&hosts[host_count], pool, carried))
            depths[host_count++] = i;
    }
}

// Its own slot goes on adding up all its steps, for STATS.
void roster_hide_relay(void)
{
    for (unsigned i = 0; i < pools->count; i++) {
        if (pools->entries[i].pool.slot)
            shared_slot_hide(pools->entries[i].pool.slot);
    }
}

void roster_close(void)
{
    for (struct guest *guest = guests; guest; guest = guest->hh.next)
        dismiss(guest);
}

// A process waits while any of its flows does.
static void meter_waiting(struct guest *guest)
{
    int64_t now_ns = clock_now_ns();
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        if (guest->waiting[direction] == 0 || !guest->meter)
            continue;
        ADD_RELAXED(&guest->meter->waited_ns[direction], (uint64_t)(now_ns - guest->metered_ns));
        timer_set(&meter_timer, now_ns + RENEWAL_NS);
    }
    guest->metered_ns = now_ns;
}

static void meter_all(void)
{
    for (struct guest *guest = guests; guest; guest = guest->hh.next)
        meter_waiting(guest);
}

static void set_waiting(struct tab *tab, enum direction direction, bool is_waiting)
{
    if (!tab->guest || tab->is_waiting[direction] == is_waiting)
        return;
    meter_waiting(tab->guest);
    tab->guest->waiting[direction] += is_waiting ? 1 : -1;
    tab->is_waiting[direction] = is_waiting;
    timer_set(&meter_timer, tab->guest->metered_ns + RENEWAL_NS);
}

void tab_note_flow(struct tab *tab, const struct flow *flow)
{
    set_waiting(tab, flow->direction, flow_is_waiting(flow));
}

void tab_count(const struct tab *tab, const struct route *route, enum direction direction,
               uint64_t bytes)
{
    if (tab->guest && tab->guest->meter && !route->direction[direction].exempt)
        ADD_RELAXED(&tab->guest->meter->bytes[direction], bytes);
}

void tab_close(struct tab *tab)
{
    struct guest *guest = tab->guest;
    for (int direction = UP; direction < DIRECTIONS; direction++)
        set_waiting(tab, direction, false);
    *tab = (struct tab){0};
    if (guest) {
        guest->tabs--;
        forget_if_gone(guest);
    }
}

void tab_assign(struct tab *tab, pid_t process)
{
    if (process == 0 || process == tab->process)
        return;
    tab_close(tab);
    tab->process = process;
    tab->guest = find_or_admit(process);
    if (tab->guest)
        tab->guest->tabs++;
}

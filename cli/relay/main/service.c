#include "cli/relay/main/service.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "cli/relay/job/daemons.h"
#include "cli/relay/job/host_names.h"
#include "cli/relay/main/dispatch.h"
#include "cli/relay/main/exit_hold.h"
#include "cli/relay/main/socket_scan.h"
#include "cli/relay/tcp/accept.h"
#include "cli/relay/tcp/accept_queue.h"
#include "cli/relay/tcp/buffers.h"
#include "cli/relay/tcp/close_guard.h"
#include "cli/relay/tcp/closed_backlog.h"
#include "cli/relay/tcp/dial.h"
#include "cli/relay/tcp/ending.h"
#include "cli/relay/tcp/inherited.h"
#include "cli/relay/tcp/pump.h"
#include "cli/relay/tcp/transit.h"
#include "cli/relay/trap/kept_copies.h"
#include "cli/relay/udp/udp.h"
#include "cli/sys/clock.h"
#include "cli/sys/process.h"
#include "core/base/file_name.h"
#include "core/os/stats.h"

static const struct relay_job *job;
static struct throttle *throttle;
static struct retries retries;
static bool is_open;
static bool is_member;
static pid_t first_leader;

static void do_nothing(void)
{
}

static const struct platform platform = {
    .now_ns = clock_now_ns, .wall_ns = clock_wall_ns, .lock = do_nothing, .unlock = do_nothing};

// A relay that is asked for them serves one step.
static void write_stats_once(void)
{
    static bool is_written;
    if (is_written || !job->settings->stats || first_leader == 0)
        return;
    is_written = true;
    struct retry_counts counts = retries_counts(&retries);
    struct report report = {.throttle = throttle,
                            .program = job->memberships->program,
                            .pid = (uint64_t)first_leader,
                            .retry = job->settings->retry.enabled ? &counts : NULL};
    char path[PROCESS_PATH_SIZE];
    const char *number = file_descriptor_named(job->settings->stats);
    snprintf(path, sizeof path, "/proc/%d/fd/%.9s", first_leader, number ? number : "");
    stats_write(&report, number ? path : job->settings->stats, steps_write_message);
}

bool service_is_busy(void)
{
    return connections_live() || udp_has_datagrams();
}

static void rest_if_idle(void)
{
    if (!is_member || steps_have_processes())
        return;
    accept_queue_close();
    // STATS needs the pools, and the leader that settling names.
    if (service_is_busy() || (first_leader == 0 && !exit_holds_are_over()))
        return;
    is_member = false;
    throttle_flush(throttle);
    write_stats_once();
    process_list_close();
    memberships_leave(job->memberships);
}

// Whoever waits for the leader finds the job's counts final, and its pools left.
static void settle(struct step *step)
{
    first_leader = step->leader;
    rest_if_idle();
    if (stats_go_to_stderr(job->settings) ||
        (job->settings->stats && file_descriptor_named(job->settings->stats)))
        write_stats_once();
}

static bool advance_open(struct connection *connection)
{
    ending_check_reset(connection);
    close_guard_advance(connection);
    pump_advance(connection);
    return ending_advance(connection);
}

static bool advance(struct connection *connection)
{
    step_attend(connection->step);
    if (connection->state == CONNECTION_DIALING && dial_advance(connection))
        return true;
    if (connection->state != CONNECTION_OPEN)
        return false;
    if (!connection->look_is_due)
        kept_copy_stir(connection->link.cookie);
    if (connection->loan)
        loan_settle(connection);
    transit_refresh(connection);
    bool wants_look = connection->state == CONNECTION_OPEN && advance_open(connection);
    closed_backlog_update(connection);
    return wants_look;
}

// The mappings that it was forked with would keep its starter a member.
void service_open(const struct relay_job *given)
{
    job = given;
    memberships_leave(job->memberships);
}

// An outer relay must know this one before it makes a link.
static const char *open_parts(void)
{
    const struct settings *settings = job->settings;
    struct rlimit files;
    const char *failure = dispatch_open(settings, service_prepare);
    if (failure || (failure = links_open()))
        return failure;
    // Too large to be static: every step starts in this program, under its own limit on memory.
    if (!(throttle = calloc(1, sizeof *throttle)) || !pumps_open())
        return "cannot get its memory";
    throttle_init(throttle, settings, &platform);
    memberships_rejoin(job->memberships, NULL);
    if (!memberships_attach(job->memberships, settings, throttle)) {
        errno = ENOMEM;
        return "cannot join the job's pools";
    }
    getrlimit(RLIMIT_NOFILE, &files);
    closed_backlog_open(files.rlim_cur);
    accept_open();
    daemons_open(job->memberships);
    if (settings->retry.enabled)
        retries_init(&retries, settings, &platform);
    buffers_open(settings);
    paths_open(throttle);
    host_names_follow_file();
    dial_open(settings->retry.enabled ? &retries : NULL);
    connections_open(throttle, advance);
    udp_open(throttle, dispatch_is_nested());
    process_list_open(job->memberships, exit_hold_note_end);
    exit_holds_open(settle);
    return NULL;
}

const char *service_prepare(void)
{
    static const char *failure;
    static int error;
    if (is_member)
        return NULL;
    if (is_open) {
        memberships_rejoin(job->memberships, throttle);
    } else if (failure || (failure = open_parts())) {
        errno = error = error ? error : errno;
        return failure;
    }
    is_open = is_member = true;
    process_list_hide_relay();
    socket_scan_note_activity();
    return NULL;
}

int64_t service_next_ns(void)
{
    if (!is_open)
        return NEVER_NS;
    return connections_have_work() ? 0 : LOAD_RELAXED(&throttle->refiller.next_ns);
}

void service_advance(void)
{
    if (!is_open)
        return;
    refiller_step(&throttle->refiller, clock_now_ns());
    transits_follow_pools();
    connections_advance();
    exit_holds_advance();
    rest_if_idle();
}

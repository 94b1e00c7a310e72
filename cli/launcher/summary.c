// --summary: one line for the whole job, once its command has ended. What the command leaves
// running gets a second line when that has ended too.
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/launcher/launcher.h"
#include "cli/launcher/rule_summary.h"
#include "cli/sys/clock.h"
#include "cli/sys/descriptors.h"
#include "cli/sys/process.h"
#include "core/base/file_name.h"
#include "core/base/json.h"
#include "core/os/helper.h"
#include "core/os/kernel.h"
#include "core/os/output.h"
#include "core/throttle/report.h"

#define SUMMARY_VERSION 1
#define PEERS_LISTED 20
#define LINE_SIZE (4096 + PEERS_LISTED * REPORT_PEER_SIZE + RULE_SUMMARY_MAX)
#define LOOK_EVERY_MS 100

static int file = -1;                     // stays so for the readable line
static const struct job_record *record;   // NULL where the job's traffic cannot be counted
static struct tally reported[DIRECTIONS]; // in the first line
static uint32_t job_id;
static char *buffer; // for a line
static int64_t started_s;
static int64_t started_ns;

// What the command did, and when it was seen to end.
struct outcome {
    const char *program;
    unsigned status; // as a shell gives it
    unsigned signal; // or 0
    uint64_t took_ns;
    bool is_background;
    struct tally traffic[DIRECTIONS];
};

void summary_open(const struct options *options)
{
    const char *path = options->summary;
    if (path != NULL)
        buffer = zeroed_once(buffer, LINE_SIZE);
    if (path == NULL || strcmp(path, "-") == 0)
        return;
    file =
        above_standard_fds(open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY, 0666));
    if (file < 0)
        fail("--summary: cannot write to %s: %s", plain(path), strerror(errno));
}

// Inside a job of the same pool, the command becomes a job of its own, to be counted apart.
static struct job_record *own_record(struct membership *membership, const char *program)
{
    struct shared_pool *pool = &membership->pool;
    struct job_record *found = pool->page != NULL ? shared_job_record(pool->page, pool->job) : NULL;
    if (found == NULL || LOAD_RELAXED(&found->pid) == getpid())
        return found;
    struct job_terms terms = job_terms(found);
    if (!shared_start_job(pool, program, &terms))
        return NULL;
    membership->ref.job = pool->job;
    return shared_job_record(pool->page, pool->job);
}

void summary_start(struct job *job)
{
    if (job->options.summary == NULL)
        return;
    started_s = clock_wall_ns() / NS_PER_S;
    started_ns = clock_now_ns();
    if (job->membership == NULL)
        return;
    rule_summary_start(job);
    struct job_record *own = own_record(job->membership, job->memberships.program);
    if (own != NULL)
        atomic_store(&own->is_summed, 1);
    else
        say(LEVEL_WARN,
            "pool \"%s\" cannot count this job apart, so its summary has no traffic; %s",
            job->membership->ref.name,
            job->membership->pool_state == NULL
                ? "give --summary to the launcher around this one, whose relay carries it"
                : "the pool is full or out of reach");
    record = own;
    job_id = job->membership->pool.job;
}

// As in STATS, the limit is the narrowest main one.
static struct tally job_tally(const struct memberships *memberships, enum direction direction)
{
    struct tally tally = {RATE_UNLIMITED, false, LOAD_RELAXED(&record->sum.bytes[direction]),
                          LOAD_RELAXED(&record->sum.waited_ns[direction])};
    for (unsigned i = 0; i < memberships->count; i++) {
        const struct pool_state *pool_state = memberships->entries[i].pool_state;
        if (pool_state != NULL)
            tally_narrow(&tally, &pool_state->main[direction]);
    }
    tally.rate = narrower_rate(tally.rate, LOAD_RELAXED(&record->own[direction].rate));
    return tally;
}

// A second line has only what the first has not.
static void add_peers(struct text *line, const struct job *job)
{
    static struct peer_sum peers[PEER_TOTALS], before[PEER_TOTALS], news[PEERS_LISTED];
    static size_t count_before;
    size_t count =
        peer_totals_list(&job->membership->pool.page->pool_state.peer_totals, job_id, peers);
    size_t listed = 0;
    for (size_t i = 0; i < count && listed < PEERS_LISTED; i++) {
        struct peer_sum *peer = &news[listed];
        *peer = peers[i];
        for (size_t old = 0; old < count_before; old++)
            for (int direction = UP;
                 direction < DIRECTIONS &&
                 memcmp(before[old].address, peer->address, sizeof peer->address) == 0;
                 direction++)
                peer->bytes[direction] -=
                    min_u64(peer->bytes[direction], before[old].bytes[direction]);
        listed += peer->bytes[UP] + peer->bytes[DOWN] > 0;
    }
    memcpy(before, peers, count * sizeof *peers);
    count_before = count;
    report_json_peers(line, news, listed);
}

static void add_json(struct text *line, const struct job *job, const struct outcome *outcome)
{
    char started[sizeof "2026-12-31T23:59:59Z"];
    struct text started_text = text_in(started, sizeof started);
    text_add_rfc3339(&started_text, started_s);
    json_open(line, NULL, '{');
    json_number(line, "version", SUMMARY_VERSION);
    json_string(line, "program", outcome->program);
    json_string_or_null(line, "pool", job->settings.pool);
    json_string(line, "started", started);
    json_billionths(line, "seconds", outcome->took_ns);
    json_number(line, "status", outcome->status);
    json_number_or_null(line, "signal", outcome->signal, outcome->signal == 0);
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        if (record != NULL)
            report_json_direction(line, direction, outcome->traffic[direction]);
        else
            json_null(line, direction_names[direction]);
    }
    if (record != NULL)
        add_peers(line, job);
    else
        json_null(line, "peers");
    json_flag(line, "background", outcome->is_background);
    rule_summary_add_json(job, line);
    json_close(line, '}');
}

static void add_readable(struct text *line, const struct job *job, const struct outcome *outcome)
{
    text_add(line, "bwthrottle: ");
    text_add(line, quoted(outcome->program));
    text_add(line, outcome->signal != 0 ? " ended by signal " : " ended with status ");
    text_add_number(line, outcome->signal != 0 ? outcome->signal : outcome->status);
    text_add(line, " after ");
    text_add_duration(line, outcome->took_ns);
    text_add(line, record != NULL ? ":" : "; its traffic was not counted");
    for (int direction = UP; record != NULL && direction < DIRECTIONS; direction++)
        report_readable_direction(line, direction, outcome->traffic[direction]);
    rule_summary_add_readable(job, line);
}

// The launcher still ends as the command did if the line is lost: its work is done.
static void write_line(const struct job *job, int wait_status, bool is_background)
{
    char program[NAME_MAX + 1] = "";
    struct text line = text_in(buffer, LINE_SIZE);
    unsigned number = WIFSIGNALED(wait_status) ? (unsigned)WTERMSIG(wait_status) : 0;
    struct outcome outcome = {
        .program = strncat(program, file_name(job->options.command[0]), NAME_MAX),
        .status = number != 0 ? 128 + number : (unsigned)WEXITSTATUS(wait_status),
        .signal = number,
        .took_ns = (uint64_t)((clock_now_ns() - started_ns) / NS_PER_MS * NS_PER_MS)};
    outcome.is_background = is_background;
    for (int direction = UP; record != NULL && direction < DIRECTIONS; direction++) {
        struct tally total = job_tally(&job->memberships, direction);
        outcome.traffic[direction] = total;
        outcome.traffic[direction].bytes -= reported[direction].bytes;
        outcome.traffic[direction].waited_ns -= reported[direction].waited_ns;
        reported[direction] = total;
    }
    if (file >= 0)
        add_json(&line, job, &outcome);
    else
        add_readable(&line, job, &outcome);
    rule_summary_start(job);
    text_add_char(&line, '\n');
    if (file < 0) {
        output_to_stderr(buffer, line.length);
        return;
    }
    int result = output_write(file, buffer, line.length);
    if (result < 0)
        say(LEVEL_ERROR, "--summary: cannot write to %s: %s", plain(job->options.summary),
            strerror(-result));
}

void summary_finish(struct job *job, int wait_status)
{
    if (job->options.summary == NULL)
        return;
    memberships_follow(&job->memberships);
    write_line(job, wait_status, false);
}

static void write_rest(const struct job *job, int wait_status)
{
    if (LOAD_RELAXED(&record->id) == job_id &&
        (LOAD_RELAXED(&record->sum.bytes[UP]) != reported[UP].bytes ||
         LOAD_RELAXED(&record->sum.bytes[DOWN]) != reported[DOWN].bytes))
        write_line(job, wait_status, true);
}

static void close_unless_needed(pid_t self, int fd, void *watch)
{
    (void)self;
    if (fd != file && fd != *(const int *)watch && fcntl(fd, F_GETFD) == 0)
        close(fd);
}

// A shutdown or a service manager ends the job's processes at the same moment.
static void await_rest(const struct shared_pool *pool, int watch)
{
    sigset_t stops;
    sigemptyset(&stops);
    sigaddset(&stops, SIGTERM);
    sigprocmask(SIG_BLOCK, &stops, NULL);
    helper_leave_job(NULL, "(summary)");
    process_each_fd(getpid(), close_unless_needed, &watch);
    KERNEL(SYS_chdir, "/");
    for (int looks_left = -1; looks_left != 0 && shared_job_runs(pool, watch);
         looks_left -= looks_left > 0)
        if (sigtimedwait(&stops, NULL, &(struct timespec){0, LOOK_EVERY_MS * NS_PER_MS}) > 0)
            looks_left = 10;
}

void summary_follow(struct job *job, int wait_status)
{
    if (record == NULL)
        return;
    struct shared_pool *pool = &job->membership->pool;
    int watch = above_standard_fds(shared_watch_job(pool));
    bool runs = watch >= 0 && shared_job_runs(pool, watch);
    pid_t waiter = runs && file >= 0 ? fork() : -1;
    if (waiter > 0)
        return;
    if (waiter == 0)
        await_rest(pool, watch);
    else if (runs)
        say(LEVEL_WARN,
            "the command has left processes running or bytes unsent, which are not in the summary; "
            "--summary FILE adds a line for them");
    if (file >= 0)
        write_rest(job, wait_status);
    if (watch >= 0) {
        close(watch);
        shared_leave(pool);
    }
    if (waiter == 0)
        _exit(0);
}

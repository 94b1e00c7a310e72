// --summary: one line for the whole job, once its command has ended.
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/clock.h"
#include "cli/launcher/launcher.h"
#include "cli/sys/descriptors.h"
#include "core/base/json.h"
#include "core/os/output.h"
#include "core/throttle/report.h"

#define SUMMARY_VERSION 1
#define LINE_SIZE 4096

static int file = -1;                   // stays so for the readable line
static const struct job_record *record; // NULL where the job's traffic cannot be counted
static time_t started_s;
static int64_t started_ns;

// What the command did, and when it was seen to end.
struct outcome {
    const char *program;
    unsigned status; // as a shell gives it
    unsigned signal; // or 0
    uint64_t took_ns;
};

void summary_open(const struct options *options)
{
    const char *path = options->summary;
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
    started_s = (time_t)(clock_wall_ns() / NS_PER_S);
    started_ns = clock_now_ns();
    if (job->membership == NULL)
        return;
    struct job_record *own = own_record(job->membership, job->memberships.program);
    if (own != NULL)
        atomic_store(&own->is_summed, 1);
    else
        say(LEVEL_WARN,
            "pool \"%s\" cannot count this job apart, so its summary has no traffic; %s",
            job->membership->ref.name,
            job->membership->pool_state == NULL
                ? "give --summary to the launcher around this one, whose relay carries it"
                : "the pool is full, out of reach or from an earlier release");
    record = own;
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
    return tally;
}

static void add_json(struct text *line, const struct job *job, const struct outcome *outcome)
{
    char started[sizeof "2026-12-31T23:59:59Z"] = "";
    struct tm parts;
    if (gmtime_r(&started_s, &parts) != NULL)
        strftime(started, sizeof started, "%FT%TZ", &parts);
    json_open(line, NULL, '{');
    json_number(line, "version", SUMMARY_VERSION);
    json_string(line, "program", outcome->program);
    if (job->settings.pool[0] != '\0')
        json_string(line, "pool", job->settings.pool);
    else
        json_null(line, "pool");
    json_string(line, "started", started);
    json_billionths(line, "seconds", outcome->took_ns);
    json_number(line, "status", outcome->status);
    json_number_or_null(line, "signal", outcome->signal, outcome->signal == 0);
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        if (record != NULL)
            report_json_direction(line, direction, job_tally(&job->memberships, direction));
        else
            json_null(line, direction_names[direction]);
    }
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
        report_readable_direction(line, direction, job_tally(&job->memberships, direction));
}

// The launcher still ends as the command did if the line is lost: its work is done.
void summary_finish(const struct job *job, int wait_status)
{
    if (job->options.summary == NULL)
        return;
    char buffer[LINE_SIZE];
    char program[NAME_MAX + 1] = "";
    struct text line = text_in(buffer, sizeof buffer);
    unsigned number = WIFSIGNALED(wait_status) ? (unsigned)WTERMSIG(wait_status) : 0;
    struct outcome outcome = {
        .program = strncat(program, basename(job->options.command[0]), NAME_MAX),
        .status = number != 0 ? 128 + number : (unsigned)WEXITSTATUS(wait_status),
        .signal = number,
        .took_ns = (uint64_t)((clock_now_ns() - started_ns) / NS_PER_MS * NS_PER_MS)};
    (file >= 0 ? add_json : add_readable)(&line, job, &outcome);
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

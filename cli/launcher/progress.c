// --progress: one line on the terminal, drawn over and over.
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "cli/launcher/launcher.h"
#include "cli/sys/clock.h"
#include "core/throttle/main_rate.h"
#include "core/throttle/rule_book.h"

// The rate shown is that of about the last two seconds.
#define SAMPLES 8
#define LINE_SIZE 256
#define CLEAR_REST "\033[K"

struct sample {
    int64_t time_ns;
    uint64_t bytes[DIRECTIONS];
};

static struct sample first;
static struct sample recent[SAMPLES];
static unsigned oldest;
static const struct membership *candidates[2];
static const struct membership *shown; // NULL while there is no line

static struct sample take_sample(void)
{
    struct sample sample = {.time_ns = clock_now_ns()};
    struct rule_book book = {shown->policy, shown->pool_state};
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        sample.bytes[direction] = LOAD_RELAXED(&shown->pool_state->main[direction].bytes);
        for (size_t i = 0; i < book_size(book); i++)
            sample.bytes[direction] += LOAD_RELAXED(&book_sources(book, i)[direction].bytes);
    }
    return sample;
}

static uint64_t moved(const struct sample *from, const struct sample *to, int direction)
{
    return to->bytes[direction] - min_u64(from->bytes[direction], to->bytes[direction]);
}

static void add_direction(struct text *line, int direction, const struct sample *since,
                          const struct sample *now)
{
    double seconds = (double)max_i64(now->time_ns - since->time_ns, 1) / (double)NS_PER_S;
    double rate = (double)moved(since, now, direction) / seconds;
    uint64_t limit = rate_source_pace(&shown->pool_state->main[direction]).rate;
    text_add(line, direction == UP ? "up " : "down ");
    text_add_size_like(line, moved(&first, now, direction), limit);
    text_add(line, " at ");
    text_add_size_like(line, rate < (double)INT64_MAX ? (uint64_t)rate : INT64_MAX, limit);
    text_add(line, "/s");
    if (limit != RATE_UNLIMITED) {
        text_add(line, limit == RATE_PAUSED ? ", " : " of ");
        text_add_rate(line, limit);
    }
    if (main_rate_is_auto(shown->pool_state, direction)) {
        text_add(line, " auto, ");
        auto_status_describe(
            auto_rate_status(&shown->pool_state->auto_pair.way[direction], now->time_ns), line);
    }
}

static bool is_in_background(void)
{
    pid_t foreground = tcgetpgrp(STDERR_FILENO);
    return foreground > 0 && foreground != getpgrp();
}

// A line that wrapped could not be drawn over.
static int columns(void)
{
    struct winsize size;
    return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

// The one with the least left, or NULL.
static const struct quota *nearest_quota(void)
{
    const struct quota *nearest = NULL;
    for (size_t i = 0; i < COUNT_OF(candidates); i++) {
        const struct pool_state *state = candidates[i] != NULL ? candidates[i]->pool_state : NULL;
        if (state != NULL && quota_is_set(&state->quota) &&
            (nearest == NULL || quota_left(&state->quota) < quota_left(nearest)))
            nearest = &state->quota;
    }
    return nearest;
}

static void draw(const struct sample *since, const struct sample *now, const char *end)
{
    char buffer[LINE_SIZE];
    struct text line = text_in(buffer, sizeof buffer);
    add_direction(&line, DOWN, since, now);
    text_add(&line, "   ");
    add_direction(&line, UP, since, now);
    const struct quota *quota = nearest_quota();
    if (quota != NULL) {
        text_add(&line, "   ");
        quota_add_size(&line, quota, quota_left(quota));
        text_add(&line, " left");
    }
    if (!is_in_background())
        fprintf(stderr, "\r%.*s" CLEAR_REST "%s", *end == '\n' ? LINE_SIZE : columns() - 1, buffer,
                end);
}

// The job's own pool, if that began with the lower limit.
static const struct membership *choose(const struct membership *named, const struct membership *own)
{
    if (own == NULL || own->pool_state == NULL)
        return named;
    bool is_lower = named->pool_state == NULL;
    for (int direction = UP; direction < DIRECTIONS; direction++)
        is_lower |= narrower_rate(own->ref.rate[direction], named->ref.rate[direction]) !=
                    named->ref.rate[direction];
    return is_lower ? own : named;
}

bool progress_start(const struct job *job)
{
    candidates[0] = job->membership;
    candidates[1] = job->memberships.own;
    const struct membership *chosen = choose(candidates[0], candidates[1]);
    if (!job->options.progress || chosen->pool_state == NULL || !isatty(STDERR_FILENO))
        return false;
    shown = chosen;
    first = take_sample();
    for (unsigned i = 0; i < SAMPLES; i++)
        recent[i] = first;
    return true;
}

// The cursor goes back to the margin, where the command's own output expects it.
void progress_draw(void)
{
    if (shown == NULL)
        return;
    struct sample now = take_sample();
    draw(&recent[oldest], &now, "\r");
    recent[oldest] = now;
    oldest = (oldest + 1) % SAMPLES;
}

void progress_finish(void)
{
    if (shown == NULL)
        return;
    struct sample now = take_sample();
    draw(&first, &now, "\n");
}

#include "cli/relay/job/step.h"

#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <utlist.h>

#include "cli/sys/clock.h"
#include "cli/sys/process.h"
#include "cli/sys/thread.h"
#include "core/base/base.h"
#include "core/os/output.h"

// Most programs that close it do so as they start, and most steps are over by then.
#define FIRST_LOOK_NS (10 * NS_PER_MS)

// For the news of bytes that a leader's death has lost.
#define LAST_LINES_NS (250 * NS_PER_MS)

struct search {
    int copy;
    bool is_found;
};

struct late_line {
    int fd;
    size_t length;
    char text[];
};

static struct step *by_id;
static struct step *ended;
static uint32_t last_id;
static uint32_t attended;
static unsigned process_count;

static void note_if_stderr(pid_t leader, int fd, void *context)
{
    struct search *search = context;
    search->is_found = search->is_found || process_fd_is_like(leader, fd, search->copy);
}

// A shell keeps it at another number during a redirection. A leader that has ended, or will not
// say, may still be owed a line.
static bool leader_has_stderr(const struct step *step)
{
    struct search search = {step->stderr_copy, false};
    note_if_stderr(step->leader, STDERR_FILENO, &search);
    if (!search.is_found)
        process_each_fd(step->leader, note_if_stderr, &search);
    return search.is_found || !process_shows_fds(step->leader);
}

static void on_look(struct alarm *look)
{
    struct step *step = CONTAINER_OF(look, struct step, look);
    if (step->is_held || (step->state == STEP_OWING && isatty(step->stderr_copy)))
        return;
    if (step->state != STEP_OWING && leader_has_stderr(step))
        alarm_set_look(look, step->began_ns);
    else
        step_let_go_of_stderr(step);
}

struct step *step_new(pid_t leader, int socket)
{
    struct step *step = calloc(1, sizeof *step);
    if (step) {
        step->look.ring = on_look;
        step->id = ++last_id;
        step->leader = leader;
        step->socket = socket;
        step->listener = step->stderr_copy = -1;
        step->began_ns = clock_now_ns();
        HASH_ADD(hh, by_id, id, sizeof step->id, step);
        if (step->hh.tbl)
            return step;
    }
    free(step);
    close(socket);
    return NULL;
}

struct step *step_find(uint32_t id)
{
    struct step *step;
    HASH_FIND(hh, by_id, &id, sizeof id, step);
    return step;
}

struct step *steps(void)
{
    return by_id;
}

bool step_has_processes(uint32_t id)
{
    const struct step *step = step_find(id);
    return step && step->process_count > 0;
}

bool steps_have_processes(void)
{
    return process_count > 0;
}

void step_count_process(uint32_t id, int change)
{
    struct step *step = step_find(id);
    if (step && !step->has_ended) {
        step->process_count += change;
        process_count += change;
    }
}

static void forget_and_close(int *fd)
{
    if (*fd >= 0)
        loop_forget(*fd);
    close_and_clear(fd);
}

bool step_is_entering(uint32_t id)
{
    struct step *step = step_find(id);
    if (step && step->state >= STEP_RUNNING &&
        poll(&(struct pollfd){step->socket, POLLRDHUP, 0}, 1, 0) == 1)
        close_and_clear(&step->socket);
    return step && step->socket >= 0;
}

void step_end(struct step *step)
{
    if (step->has_ended)
        return;
    forget_and_close(&step->socket);
    forget_and_close(&step->listener);
    step_count_process(step->id, -(int)step->process_count);
    step->has_ended = true;
    LL_PREPEND2(ended, step, next_ended);
}

void steps_free_ended(void)
{
    for (struct step **link = &ended, *step; (step = *link);) {
        if (step->state == STEP_OWING) {
            link = &step->next_ended;
            continue;
        }
        *link = step->next_ended;
        close_and_clear(&step->stderr_copy);
        alarm_cancel(&step->look);
        if (by_id)
            HASH_DEL(by_id, step);
        free(step);
    }
}

void step_attend(uint32_t id)
{
    attended = id;
}

uint32_t step_attended(void)
{
    return attended;
}

// Under inetd, a line would land in the client's data.
void step_keep_stderr(struct step *step, int fd)
{
    if (fd >= 0 && output_is_network_socket(fd))
        close_and_clear(&fd);
    step->stderr_copy = fd;
    if (fd >= 0 && lseek(fd, 0, SEEK_CUR) < 0)
        alarm_set(&step->look, step->began_ns + FIRST_LOOK_NS);
}

void step_let_go_of_stderr_soon(struct step *step)
{
    if (step->stderr_copy >= 0 && lseek(step->stderr_copy, 0, SEEK_CUR) < 0)
        alarm_set(&step->look, clock_now_ns() + LAST_LINES_NS);
}

void step_let_go_of_stderr(struct step *step)
{
    close_and_clear(&step->stderr_copy);
    alarm_set(&step->look, NEVER_NS);
}

static void *write_late_line(void *argument)
{
    struct late_line *late = argument;
    output_write(late->fd, late->text, late->length);
    close(late->fd);
    free(late);
    return NULL;
}

// The reader of a full pipe may itself be waiting for the relay.
static void write_later(int fd, const char *line, size_t length)
{
    struct late_line *late = malloc(sizeof *late + length);
    if (!late)
        return;
    *late = (struct late_line){fcntl(fd, F_DUPFD_CLOEXEC, 0), length};
    memcpy(late->text, line, length);
    if (!thread_start_detached(write_late_line, late)) {
        close_and_clear(&late->fd);
        free(late);
    }
}

void steps_write_message(const char *line, size_t length)
{
    const struct step *step = step_find(attended);
    if (!step || step->stderr_copy < 0) {
        for (step = by_id; step && (step->stderr_copy < 0 || step->state == STEP_UNKNOWN);)
            step = step->hh.next;
    }
    if (step && poll(&(struct pollfd){step->stderr_copy, POLLOUT, 0}, 1, 0) == 1)
        output_write(step->stderr_copy, line, length);
    else if (step)
        write_later(step->stderr_copy, line, length);
}

#include "cli/relay/main/command.h"

#include <errno.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/relay/main/admission.h"
#include "cli/relay/main/exit_hold.h"
#include "cli/relay/main/stops.h"
#include "cli/relay/tcp/connection.h"
#include "cli/relay/trap/caller.h"
#include "cli/stand_in/stand_in.h"
#include "cli/sys/channel.h"

int to_launcher = -1;

static pid_t launcher;
static pid_t command;
static bool is_step;
static int command_status = OWN_FAILURE;
static bool has_ended;
static bool has_descendants;

static _Noreturn void become_command(const struct relay_job *job, int gate)
{
    if (!channel_receive(gate, &(struct note){0}))
        _exit(EXIT_BAD_SETTING);
    struct reply reply = {.kind = REPLY_WELCOME};
    struct hello hello = hello_from(job->memberships->program, 0);
    if (is_step)
        entry_ask(gate, &hello, &reply);
    if (reply.kind != REPLY_WELCOME) {
        char line[LOG_LINE_MAX];
        snprintf(line, sizeof line, CANNOT_START "%s", reply_reason(&reply));
        log_line(LEVEL_ERROR, line);
        _exit(EXIT_BAD_SETTING);
    }
    stand_in_hand_over();
    _exit(job->execute(job->context));
}

static void refuse(const char *what)
{
    struct reply reply = {0};
    reply_refuse(&reply, what, errno);
    channel_send(to_launcher, NOTE_REFUSED, 0);
    message_send(to_launcher, &reply, sizeof reply, -1);
}

// Orphans stay the relay's descendants, as Yama and an outer relay require.
bool command_prepare(const struct relay_job *job, bool is_relayed, int *gate)
{
    int ends[2];
    launcher = getppid();
    is_step = is_relayed;
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    if (!channel_open(ends) || (command = fork()) < 0) {
        refuse("cannot make the command's process");
        return false;
    }
    if (command == 0) {
        close(to_launcher);
        close(ends[0]);
        become_command(job, ends[1]);
    }
    close(ends[1]);
    channel_send(to_launcher, NOTE_FORKED, command);
    *gate = ends[0];
    has_descendants = true;
    return true;
}

static void part_from_launcher(void)
{
    loop_forget(to_launcher);
    close_and_clear(&to_launcher);
}

// The launcher sends nothing more, so it has ended. Its number stands for the command, and so does
// a kill.
static void on_launcher(struct io_handler *handler, uint32_t events)
{
    (void)handler;
    (void)events;
    if (!has_ended)
        kill(command, SIGKILL);
    part_from_launcher();
}

bool command_start(int gate, const char *failure)
{
    static struct io_handler handler = {on_launcher};
    if (!failure && is_step)
        failure = admission_check(command);
    if (failure)
        refuse(failure);
    if (failure || !channel_receive(to_launcher, &(struct note){0}) ||
        !loop_add(to_launcher, EPOLLIN, &handler)) {
        close(gate);
        waitpid(command, NULL, 0);
        return false;
    }
    stops_open(launcher, command, &to_launcher);
    channel_send(to_launcher, NOTE_STARTED, command);
    channel_send(gate, NOTE_GO, 0);
    if (is_step)
        admission_expect(gate, command);
    else
        close(gate);
    return true;
}

// It may have become a step by an exec.
static struct step *own_step(void)
{
    struct step *step = steps();
    while (step && step->leader != command)
        step = step->hh.next;
    return step;
}

void command_note_status(pid_t process, int status)
{
    if (process != command || has_ended)
        return;
    struct step *step = own_step();
    if (WIFSTOPPED(status) && step && (step->is_frozen || step->state == STEP_SETTLED))
        return;
    if (!WIFSTOPPED(status) && !WIFCONTINUED(status)) {
        command_status = status;
        has_ended = true;
        if (step)
            exit_hold_note_end(step);
        channel_send(to_launcher, NOTE_EXITED, status);
    }
    stops_follow(status);
}

// The listener that an outer relay has lent never says that it is done with.
void command_note_children(bool has_any)
{
    if (has_any || !has_descendants)
        return;
    has_descendants = false;
    for (struct step *step = steps(); step; step = step->hh.next) {
        exit_hold_note_end(step);
        step_end(step);
    }
}

bool command_has_descendants(void)
{
    return has_descendants;
}

// The command means the launcher's parent, and its own is the relay.
int command_serve_death_signal(const struct notification *notification)
{
    if (to_launcher >= 0 && caller_process(notification->thread) == command)
        channel_send(to_launcher, NOTE_DIE_WITH_PARENT, (int)notification->argument[1]);
    return CALL_PROCEEDS;
}

// A relay that is about to end is waited for, and leaves no orphan.
void command_advance(void)
{
    if (to_launcher < 0 || !has_ended || !exit_holds_are_over() ||
        (!has_descendants && !connections_live()))
        return;
    channel_send(to_launcher, NOTE_RELEASED, command_status);
    part_from_launcher();
}

void command_finish(void)
{
    channel_send(to_launcher, NOTE_FINISHED, command_status);
}

#include "cli/relay/main/parent.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/relay/main/command.h"
#include "cli/relay/main/server.h"
#include "cli/relay/setid/setid.h"
#include "cli/stand_in/stand_in.h"
#include "cli/sys/channel.h"
#include "cli/sys/clock.h"
#include "cli/sys/descriptors.h"
#include "cli/sys/process.h"
#include "cli/sys/sockets.h"
#include "core/exec/handover.h"
#include "core/shared/shared_host.h"

struct launcher {
    const struct relay_job *job;
    struct reply *refusal;
    pid_t relay;
    pid_t forked; // ends by itself if the relay dies before it has become the command
    pid_t command;
    int channel; // -1 once the relay has died
    int status;
    bool command_has_ended;
    bool was_told_to_end;
    bool is_done;
};

// With the relay gone, the command has become the launcher's own child.
static void reap_command(struct launcher *launcher)
{
    launcher->is_done = launcher->command == 0 || launcher->command_has_ended ||
                        waitpid(launcher->command, NULL, WNOHANG) != 0;
}

static void on_relay_death(struct launcher *launcher)
{
    close_and_clear(&launcher->channel);
    waitpid(launcher->relay, NULL, 0);
    // Or a program that runs without the relay would find a child that it never made.
    if (launcher->command == 0 && launcher->forked != 0)
        waitpid(launcher->forked, NULL, 0);
    if (launcher->command == 0)
        reply_refuse(launcher->refusal, "it has died", 0);
    else
        log_line(LEVEL_ERROR, "the relay has died: the command's connections were reset, and it "
                              "can make no more");
    launcher->status = OWN_FAILURE;
    reap_command(launcher);
}

static void on_end(struct launcher *launcher, const struct note *note)
{
    stand_in_close();
    launcher->status = note->value;
    launcher->command_has_ended = true;
    // Whoever has just killed the command does not want to wait for its last bytes.
    launcher->is_done =
        note->kind != NOTE_EXITED || (launcher->was_told_to_end && WIFSIGNALED(note->value));
    if (note->kind == NOTE_FINISHED)
        waitpid(launcher->relay, NULL, 0);
}

// It joined in the command's name, and has no traffic of its own.
static void list_as_launcher(const struct memberships *memberships)
{
    for (unsigned i = 0; i < memberships->count; i++) {
        struct shared_slot *slot = memberships->entries[i].pool.slot;
        if (slot) {
            shared_slot_rename(slot, LAUNCHER_NAME);
            shared_slot_mark_relayed(slot);
        }
    }
}

static void start_runner(const struct launcher *launcher)
{
    static struct runner_order order;
    int socket;
    if (message_receive(launcher->channel, &order, sizeof order, &socket))
        runner_start(socket, &order);
}

static void on_note(struct launcher *launcher)
{
    struct note note;
    int fd;
    if (!channel_receive_fd(launcher->channel, &note, &fd)) {
        on_relay_death(launcher);
    } else if (note.kind == NOTE_PROXY) {
        start_runner(launcher);
    } else if (note.kind == NOTE_DIE_WITH_PARENT) {
        prctl(PR_SET_PDEATHSIG, (long)note.value);
    } else if (note.kind == NOTE_REFUSED) {
        message_receive(launcher->channel, launcher->refusal, sizeof *launcher->refusal, &fd);
    } else if (note.kind == NOTE_FORKED) {
        launcher->forked = note.value;
    } else if (note.kind == NOTE_STARTED) {
        launcher->command = note.value;
        list_as_launcher(launcher->job->memberships);
        stand_in_for(launcher->command, launcher->relay);
        let_go_of_all_inherited();
    } else if (note.kind == NOTE_STOPPED) {
        stand_in_stop(note.value, launcher->channel);
    } else if (note.kind != NOTE_CONTINUED) {
        on_end(launcher, &note);
    }
}

// Also their orphans, and children from before an exec, for which nobody else could wait.
static void reap_runners(const struct launcher *launcher)
{
    for (siginfo_t child = {0}; waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT) == 0 &&
                                child.si_pid != 0 && child.si_pid != launcher->relay &&
                                child.si_pid != launcher->command && !stand_in_needs(child.si_pid);
         child.si_pid = 0)
        waitpid(child.si_pid, NULL, 0);
}

static void follow(struct launcher *launcher)
{
    const struct relay_job *job = launcher->job;
    int64_t tick_ns = job->tick ? clock_now_ns() + job->tick_ms * NS_PER_MS : NEVER_NS;
    while (!launcher->is_done) {
        enum wake wake = stand_in_wait(launcher->channel, tick_ns);
        launcher->was_told_to_end |= wake == WAKE_TOLD_TO_END;
        if (wake == WAKE_READABLE) {
            on_note(launcher);
        } else if (wake == WAKE_TIME && job->tick) {
            job->tick(job->context);
            tick_ns = clock_now_ns() + job->tick_ms * NS_PER_MS;
        } else if (launcher->channel < 0) {
            reap_command(launcher);
        } else if (wake == WAKE_CHILD) {
            reap_runners(launcher);
        } else if (launcher->command_has_ended) {
            launcher->is_done = wake == WAKE_TOLD_TO_END; // the relay delivers the rest alone
        }
    }
}

static void start(struct launcher *launcher, int door, bool command_is_relayed)
{
    int ends[2];
    if (!stand_in_open() || !channel_open(ends) || (launcher->relay = fork()) < 0) {
        reply_refuse(launcher->refusal, "cannot make its process", errno);
        launcher->is_done = true;
        return;
    }
    if (launcher->relay == 0) {
        close(ends[0]);
        server_run_as_parent(launcher->job, door, ends[1], command_is_relayed);
    }
    close(ends[1]);
    close_and_clear(&door);
    launcher->channel = ends[0];
    if (stand_in_start_group_watch(launcher->job->memberships->program)) {
        channel_send(launcher->channel, NOTE_GO, 0);
        return;
    }
    reply_refuse(launcher->refusal, "cannot make its process", errno);
    close_and_clear(&launcher->channel);
    waitpid(launcher->relay, NULL, 0);
    launcher->is_done = true;
}

int parent_run(const struct relay_job *job, int door, bool command_is_relayed,
               struct reply *refusal)
{
    struct launcher launcher = {.job = job, .refusal = refusal, .status = OWN_FAILURE};
    int was_subreaper = 0;
    prctl(PR_GET_CHILD_SUBREAPER, &was_subreaper);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    start(&launcher, door, command_is_relayed);
    follow(&launcher);
    stand_in_close();
    if (launcher.command != 0)
        return launcher.status;
    prctl(PR_SET_CHILD_SUBREAPER, was_subreaper);
    stand_in_give_signals_back();
    return RELAY_NOT_STARTED;
}

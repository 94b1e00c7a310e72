#include "cli/relay/main/exit_hold.h"

#include <fcntl.h>
#include <signal.h>
#include <unistd.h>
#include <utlist.h>

#include "cli/relay/tcp/ending.h"
#include "cli/relay/trap/trace.h"
#include "cli/relay/udp/udp.h"
#include "cli/sys/clock.h"
#include "cli/sys/process.h"
#include "core/os/signal_mask.h"

// No event tells of a signal for a thread that is stopped.
#define LOOK_NS (20 * NS_PER_MS)

#define ENDING_SIGNALS                                                                             \
    (SIGNAL_BIT(SIGHUP) | SIGNAL_BIT(SIGINT) | SIGNAL_BIT(SIGQUIT) | SIGNAL_BIT(SIGTERM))

static void wake_loop(void)
{
}

static struct step *owing;
static struct timer timer = {.ring = wake_loop};
static void (*settle_step)(struct step *step);

void exit_holds_open(void (*settle)(struct step *step))
{
    settle_step = settle;
}

static void stop_thread(pid_t thread, void *found_one)
{
    if (trace_seize(thread)) {
        trace_interrupt(thread);
        *(bool *)found_one = true;
    }
}

struct closing_call {
    const struct notification *notification;
    int null;
};

static void close_if_connection(pid_t thread, int fd, void *context)
{
    const struct closing_call *call = context;
    if (process_socket_is(thread, fd, "TCP"))
        notification_replace_fd(call->notification, call->null, fd, true);
}

// The thread lets go of what was replaced as it stops.
static bool freeze(const struct notification *notification)
{
    pid_t thread = notification->thread;
    if (!notification_is_waiting(notification) || !trace_seize(thread))
        return false;
    if (!notification_is_waiting(notification)) {
        trace_interrupt(thread);
        trace_detach(thread, trace_await_stop(thread));
        return false;
    }
    for (bool found_one = true; found_one;) {
        found_one = false;
        process_each_thread(thread, stop_thread, &found_one);
    }
    struct closing_call call = {notification, open("/dev/null", O_RDONLY | O_CLOEXEC)};
    process_each_fd(thread, close_if_connection, &call);
    close_and_clear(&call.null);
    trace_interrupt(thread);
    return true;
}

// A traced thread keeps even those that it ignores.
static uint64_t pending_signals(pid_t thread)
{
    return (process_status_number(thread, "\nShdPnd:", 16) |
            process_status_number(thread, "\nSigPnd:", 16)) &
           ~process_status_number(thread, "\nSigIgn:", 16) & ENDING_SIGNALS;
}

static void begin_owing(struct step *step)
{
    step->state = STEP_OWING;
    LL_PREPEND2(owing, step, next_owing);
    ending_note_debts(step->id);
    udp_note_debts();
}

int exit_hold_serve(struct step *step, const struct notification *notification)
{
    if (step->state == STEP_SETTLED)
        return CALL_PROCEEDS;
    step->exit_call = *notification;
    step->is_held = true;
    if (step->losses != 0 || ending_has_connections(step->id) || udp_has_datagrams())
        step->is_frozen = freeze(notification);
    if (step->is_frozen)
        step->earlier_signals = pending_signals(notification->thread);
    if (step->state != STEP_OWING)
        begin_owing(step);
    return CALL_IS_BLOCKED;
}

void exit_hold_note_end(struct step *step)
{
    step->is_held = step->is_frozen = false;
    step_let_go_of_stderr_soon(step);
    if (step->state == STEP_RUNNING)
        begin_owing(step);
}

// The kernel makes the call again, and then ends the other threads.
static void thaw(const struct step *step, struct registers *registers)
{
    pid_t thread = step->exit_call.thread;
    if (step->losses != 0 && (uint8_t)step->exit_call.argument[0] == 0) {
        registers_set_argument(registers, 0, EXIT_BAD_SETTING);
        registers_write(thread, registers);
    }
    trace_set_signal_mask(thread, UINT64_MAX);
    trace_detach(thread, 0);
}

// By a kill, or by an exec in another thread, which must not stay stopped then.
static void check_for_end(struct step *step)
{
    char state = process_state(step->exit_call.thread);
    if (state != '\0' && state != 'Z')
        return;
    if (process_state(step->leader) == 't')
        kill(step->leader, SIGKILL);
    exit_hold_note_end(step);
}

// Whoever tells the program to end does not want to wait for its last bytes.
static bool try_to_settle(struct step *step, bool look_is_due)
{
    struct registers registers;
    pid_t thread = step->exit_call.thread;
    step_attend(step->id);
    if (step->is_frozen && look_is_due)
        check_for_end(step);
    bool is_told_to_end =
        step->is_frozen && look_is_due && (pending_signals(thread) & ~step->earlier_signals);
    if (!is_told_to_end && !(ending_is_delivered(step->id) && udp_is_delivered()))
        return false;
    if (step->is_frozen && !registers_read(thread, &registers))
        return false; // it has yet to stop
    step->state = STEP_SETTLED;
    settle_step(step);
    step_let_go_of_stderr(step);
    if (step->is_frozen)
        thaw(step, &registers);
    else if (step->is_held)
        notification_answer(&step->exit_call, CALL_PROCEEDS);
    step->is_held = step->is_frozen = false;
    return true;
}

void exit_holds_advance(void)
{
    static int64_t look_ns;
    if (!owing)
        return;
    int64_t now_ns = clock_now_ns();
    bool look_is_due = now_ns >= look_ns;
    if (look_is_due)
        look_ns = now_ns + LOOK_NS;
    for (struct step **link = &owing, *step; (step = *link);) {
        if (try_to_settle(step, look_is_due))
            *link = step->next_owing;
        else
            link = &step->next_owing;
    }
    if (owing)
        timer_set(&timer, look_ns);
}

bool exit_holds_are_over(void)
{
    return owing == NULL;
}

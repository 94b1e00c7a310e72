/*
 * Queue, wake and withdraw, as in core/tokens/flow_queue.c and core/tokens/refiller.c.
 *
 * Callers wait on flows with no deadline, two of them on the same flow. Any caller may vanish while
 * it waits, another thread may withdraw a request, and the refiller thread comes and goes. A lost
 * wake-up therefore leaves a caller blocked for good, which Spin reports as an invalid end state.
 *
 * Time is left out: a token may fall due, and credit may expire, at any step. A step under the lock
 * is one transition, since only futex words and credit are touched without it.
 *
 * Each BREAK_* macro takes one rule out of the protocol, and the search must then fail.
 */
#define FLOWS 2
#define CALLERS 3

mtype = { idle, waiting, funded };

mtype state[FLOWS] = idle;
byte credit[FLOWS];
bool has_sleepers[FLOWS];
byte queue[FLOWS];
byte queue_length;

/* A futex, seen from each waiter: has the word changed since it was read, and is it asleep? */
bool word_changed[CALLERS];
bool asleep[CALLERS];
#define flow_of(caller) ((caller) % FLOWS)

bool running;
bool lingering; /* the refiller found no work, and means to sleep for a long time */
bool alarm;

/* Tokens that have left the source and are neither used nor given back. */
byte outstanding;

byte i = CALLERS; /* as every loop leaves it, so that it adds no states */

inline wake_sleepers(f) {
    for (i : 0 .. CALLERS - 1) {
        if
        :: flow_of(i) == f ->
#ifndef BREAK_WAKE_WORD
            word_changed[i] = true;
#endif
            asleep[i] = asleep[i] && !has_sleepers[f]
        :: else
        fi
    }
    has_sleepers[f] = false
}

inline leave_queue(f) {
    if
    :: queue[0] == f -> queue[0] = queue[1]
    :: else
    fi;
    queue[1] = 0;
    queue_length--
}

inline cancel(f) {
#ifndef BREAK_DEQUEUE
    if
    :: state[f] == waiting -> leave_queue(f)
    :: else
    fi;
#endif
#ifndef BREAK_REFUND
    outstanding = outstanding - credit[f];
#endif
    credit[f] = 0;
    state[f] = idle;
#ifndef BREAK_CANCEL_WAKE
    wake_sleepers(f)
#endif
}

inline fund_head(f) {
    f = queue[0];
    assert(state[f] == waiting);
    leave_queue(f);
    credit[f]++;
    outstanding++;
    state[f] = funded;
    wake_sleepers(f);
    f = 0
}

inline take_credit(f) {
    credit[f]--;
    outstanding--
}

inline request(f) {
    if
    :: state[f] != waiting ->
        state[f] = waiting;
        queue[queue_length] = f;
        queue_length++
    :: else
    fi;
#ifndef BREAK_ALARM
    alarm = lingering;
#endif
    running = true
}

active [CALLERS] proctype caller() {
    byte flow = flow_of(_pid);
    byte head;
end_between_calls:
    do
    :: d_step { credit[flow] > 0 -> take_credit(flow) }
    :: credit[flow] == 0 ->
        /* flow_acquire: the caller runs the refill step itself, then joins the queue. */
        atomic {
            if
            :: queue_length > 0 -> d_step { fund_head(head) }
            :: true
            fi;
            if
            :: credit[flow] > 0 -> take_credit(flow); goto end_between_calls
            :: else
            fi;
            request(flow);
            has_sleepers[flow] = true;
            word_changed[_pid] = false
        }
        asleep[_pid] = !word_changed[_pid];
        if
        :: !asleep[_pid]
        :: _pid == 1 -> asleep[_pid] = false; break /* leaves by siglongjmp, telling nobody */
        fi
    :: break
    od
}

active proctype closer() {
    do
    :: d_step { cancel(0) }
    :: d_step { cancel(1) }
    :: break
    od
}

#define has_work (queue_length > 0 || state[0] == funded || state[1] == funded)

active proctype refiller() {
    byte head;
end_not_started:
    running;
    do
    :: d_step { queue_length > 0 -> fund_head(head) }
    :: d_step { state[0] == funded -> cancel(0) }
    :: d_step { state[1] == funded -> cancel(1) }
    :: atomic { !has_work -> lingering = true };
        if
        :: true ->
            /* The timer is too far off to count on: only the alarm brings it back. */
end_lingering:
            atomic { alarm -> alarm = false; lingering = false }
        :: true ->
            atomic {
                alarm = false;
                lingering = false;
#ifdef BREAK_LEAVING
                running = false
#else
                running = has_work
#endif
            }
            goto end_not_started
        fi
    od
}

active proctype accountant() {
end:
    atomic { outstanding != credit[0] + credit[1] -> assert(false) }
}

// The calls that install a signal handler. Each handler is entered through a counting stub.
#include "core/shared/shared.h"
#include "shim/state/process.h"
#include "shim/sys/real.h"
#include "shim/sys/signals.h"

static signal_handler wrap(int number, signal_handler given)
{
    return process_may_limit() ? signals_wrap(number, given) : given;
}

static void note_flags(int number, const struct sigaction *action)
{
    bool restart = (action->sa_flags & SA_RESTART) != 0;
    if (LOAD_RELAXED(&signal_restarts[number]) != restart && !process_is_vfork_child())
        STORE_RELAXED(&signal_restarts[number], restart);
}

HOOK int sigaction(int number, const struct sigaction *action, struct sigaction *old)
{
    struct sigaction wrapped;
    if (action && signals_is_function(action->sa_handler) && signals_is_asynchronous(number)) {
        wrapped = *action;
        wrapped.sa_handler = wrap(number, action->sa_handler);
        note_flags(number, action);
        action = &wrapped;
    }
    int result = REAL(sigaction)(number, action, old);
    if (result == 0 && old && shared_is_truncation_handler(old->sa_handler))
        old->sa_flags = 0;
    if (result == 0 && old)
        old->sa_handler = signals_unwrap(old->sa_handler);
    return result;
}

// For the calls that choose the flags themselves.
static void learn_flags(int number)
{
    struct sigaction action;
    if (signals_is_asynchronous(number) && process_may_limit() &&
        REAL(sigaction)(number, NULL, &action) == 0 && signals_is_function(action.sa_handler))
        note_flags(number, &action);
}

static signal_handler install(signal_handler (*real)(int, signal_handler), int number,
                              signal_handler given)
{
    signal_handler old = real(number, wrap(number, given));
    if (old != SIG_ERR && signals_is_function(given))
        learn_flags(number);
    return signals_unwrap(old);
}

HOOK signal_handler signal(int number, signal_handler given)
{
    return install(REAL(signal), number, given);
}
HOOK_ALIAS(bsd_signal, signal);

#ifdef __GLIBC__
HOOK_ALIAS(ssignal, signal);
HOOK_ALIAS(__sigaction, sigaction);

HOOK signal_handler sysv_signal(int number, signal_handler given)
{
    return install(REAL(sysv_signal), number, given);
}
HOOK_ALIAS(__sysv_signal, sysv_signal);
#endif

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

HOOK signal_handler sigset(int number, signal_handler given)
{
    return install(REAL(sigset), number, given);
}

HOOK int siginterrupt(int number, int interrupts)
{
    int result = REAL(siginterrupt)(number, interrupts);
    if (result == 0)
        learn_flags(number);
    return result;
}

#include "shim/sys/signals.h"

#include "core/shared/shared.h"
#include "shim/state/process.h"
#include "shim/sys/real.h"
#include "shim/sys/sandbox.h"

#define SIGNALS 64
typedef void (*handler)(int);
typedef void (*full_handler)(int, siginfo_t *, void *);

THREAD_LOCAL volatile struct signal_counts signal_counts;
static THREAD_LOCAL volatile unsigned handler_depth;
static THREAD_LOCAL volatile int last_number;
static _Atomic bool restarts[SIGNALS + 1];

// Each distinct handler gets a stub of its own, for good. So installing one needs no lock, a vfork
// child cannot disturb its parent's, and a stub is right for whoever reads it from the kernel.
// clang-format off
#define EIGHT(X, n) X(n##0) X(n##1) X(n##2) X(n##3) X(n##4) X(n##5) X(n##6) X(n##7)
#define EACH_STUB(X) EIGHT(X, 0) EIGHT(X, 01) EIGHT(X, 02) EIGHT(X, 03)
// clang-format on
#define STUBS 32

static _Atomic real_function handlers[STUBS];

__attribute__((noinline)) static void enter(int number, siginfo_t *info, void *context, int stub)
{
    last_number = number;
    signal_counts.handled++;
    if ((unsigned)number > SIGNALS || !LOAD_RELAXED(&restarts[number]))
        signal_counts.interrupting++;
    handler_depth++;
    // A handler that takes one argument ignores the other two on every Linux ABI.
    ((full_handler)LOAD_RELAXED(&handlers[stub]))(number, info, context);
    handler_depth--;
}

#define DEFINE_STUB(octal)                                                                         \
    static void stub_##octal(int number, siginfo_t *info, void *context)                           \
    {                                                                                              \
        enter(number, info, context, octal);                                                       \
    }
EACH_STUB(DEFINE_STUB)

#define LIST_STUB(octal) (real_function) stub_##octal,
static const real_function stubs[STUBS] = {EACH_STUB(LIST_STUB)};

static bool is_function(handler candidate)
{
    return candidate != SIG_DFL && candidate != SIG_IGN && candidate != SIG_ERR &&
           candidate != SIG_HOLD;
}

static bool is_asynchronous(int number)
{
    return number > 0 && number <= SIGNALS && number != SIGABRT &&
           !(SIGNAL_BIT(number) & SIGNAL_FAULTS);
}

static handler unwrap(handler installed)
{
    if (shared_guard_owns(installed))
        return SIG_DFL;
    for (int i = 0; i < STUBS && LOAD_RELAXED(&handlers[i]); i++) {
        if (stubs[i] == (real_function)installed)
            return (handler)LOAD_RELAXED(&handlers[i]);
    }
    return installed;
}

static handler wrap(int number, handler given)
{
    if (!is_function(given) || !is_asynchronous(number) || !process_may_limit())
        return given;
    real_function function = (real_function)unwrap(given);
    for (int i = 0; i < STUBS; i++) {
        real_function seen = NULL;
        if (atomic_compare_exchange_strong(&handlers[i], &seen, function) || seen == function)
            return (handler)stubs[i];
    }
    return given;
}

static void note_flags(int number, const struct sigaction *action)
{
    bool restart = (action->sa_flags & SA_RESTART) != 0;
    if (LOAD_RELAXED(&restarts[number]) != restart && !process_is_borrowed())
        STORE_RELAXED(&restarts[number], restart);
}

HOOK int sigaction(int number, const struct sigaction *action, struct sigaction *old)
{
    struct sigaction wrapped;
    if (action && is_function(action->sa_handler) && is_asynchronous(number)) {
        wrapped = *action;
        wrapped.sa_handler = wrap(number, action->sa_handler);
        note_flags(number, action);
        action = &wrapped;
    }
    int result = REAL(sigaction)(number, action, old);
    if (result == 0 && old && shared_guard_owns(old->sa_handler))
        old->sa_flags = 0;
    if (result == 0 && old)
        old->sa_handler = unwrap(old->sa_handler);
    return result;
}

// For the calls that choose the flags themselves.
static void learn_flags(int number)
{
    struct sigaction action;
    if (is_asynchronous(number) && process_may_limit() &&
        REAL(sigaction)(number, NULL, &action) == 0 && is_function(action.sa_handler))
        note_flags(number, &action);
}

static handler install(handler (*real)(int, handler), int number, handler given)
{
    handler old = real(number, wrap(number, given));
    if (old != SIG_ERR && is_function(given))
        learn_flags(number);
    return unwrap(old);
}

HOOK handler signal(int number, handler given)
{
    return install(REAL(signal), number, given);
}
HOOK_ALIAS(bsd_signal, signal);

#ifdef __GLIBC__
HOOK_ALIAS(ssignal, signal);
HOOK_ALIAS(__sigaction, sigaction);

HOOK handler sysv_signal(int number, handler given)
{
    return install(REAL(sysv_signal), number, given);
}
HOOK_ALIAS(__sysv_signal, sysv_signal);
#endif

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

HOOK handler sigset(int number, handler given)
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

// Which signal came is unknown, so the call is interrupted if any of the candidates would do that.
void signals_count_unseen(void)
{
    int saved_errno = errno;
    for (int number = 1; number <= SIGNALS && sandbox_allows(CALL_THREAD); number++) {
        struct sigaction action;
        if (!is_asynchronous(number) || REAL(sigaction)(number, NULL, &action) != 0)
            continue;
        handler installed = action.sa_handler;
        bool spent = installed == SIG_DFL && (action.sa_flags & SA_RESETHAND);
        bool unwrapped = is_function(installed) && unwrap(installed) == installed;
        if ((spent || unwrapped) && !(action.sa_flags & SA_RESTART)) {
            signal_counts.handled++;
            signal_counts.interrupting++;
            break;
        }
    }
    errno = saved_errno;
}

bool signals_in_handler(uint64_t mask)
{
    // Handlers for crashes have no stub, but block their signal.
    return handler_depth > 0 || (mask & (SIGNAL_FAULTS | SIGNAL_BIT(SIGABRT))) != 0;
}

bool signals_last_was_in(const sigset_t *set)
{
    return last_number > 0 && sigismember(set, last_number) == 1;
}

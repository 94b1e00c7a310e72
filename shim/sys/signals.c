#include "shim/sys/signals.h"

#include "core/shared/shared.h"
#include "shim/sys/real.h"
#include "shim/sys/sandbox.h"

typedef void (*full_handler)(int, siginfo_t *, void *);

THREAD_LOCAL volatile struct signal_counts signal_counts;
static THREAD_LOCAL volatile unsigned handler_depth;
static THREAD_LOCAL volatile int last_number;
_Atomic bool signal_restarts[SIGNALS + 1];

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
    if ((unsigned)number > SIGNALS || !LOAD_RELAXED(&signal_restarts[number]))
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

bool signals_is_function(signal_handler candidate)
{
    return candidate != SIG_DFL && candidate != SIG_IGN && candidate != SIG_ERR &&
           candidate != SIG_HOLD;
}

bool signals_is_asynchronous(int number)
{
    return number > 0 && number <= SIGNALS && number != SIGABRT &&
           !(SIGNAL_BIT(number) & SIGNAL_FAULTS);
}

signal_handler signals_unwrap(signal_handler installed)
{
    if (shared_is_truncation_handler(installed))
        return SIG_DFL;
    for (int i = 0; i < STUBS && LOAD_RELAXED(&handlers[i]); i++) {
        if (stubs[i] == (real_function)installed)
            return (signal_handler)LOAD_RELAXED(&handlers[i]);
    }
    return installed;
}

signal_handler signals_wrap(int number, signal_handler given)
{
    if (!signals_is_function(given) || !signals_is_asynchronous(number))
        return given;
    real_function function = (real_function)signals_unwrap(given);
    for (int i = 0; i < STUBS; i++) {
        real_function seen = NULL;
        if (atomic_compare_exchange_strong(&handlers[i], &seen, function) || seen == function)
            return (signal_handler)stubs[i];
    }
    return given;
}

// Which signal came is unknown, so the call is interrupted if any of the candidates would do that.
void signals_count_unseen(void)
{
    int saved_errno = errno;
    for (int number = 1; number <= SIGNALS && sandbox_allows(CALL_THREAD); number++) {
        struct sigaction action;
        if (!signals_is_asynchronous(number) || REAL(sigaction)(number, NULL, &action) != 0)
            continue;
        signal_handler installed = action.sa_handler;
        bool spent = installed == SIG_DFL && (action.sa_flags & SA_RESETHAND);
        bool unwrapped = signals_is_function(installed) && signals_unwrap(installed) == installed;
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

#include "cli/relay/trap/signal_hold.h"

#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cli/relay/trap/abilities.h"
#include "cli/relay/trap/trace.h"

#define STACK_BYTES (256 * 1024)

struct errand {
    pid_t thread;
    void (*work)(void *context);
    void *context;
    pid_t tracer;
};

static void *run_errand(void *argument)
{
    struct errand *errand = argument;
    errand->tracer = (pid_t)syscall(SYS_gettid);
    trace_seize(errand->thread);
    errand->work(errand->context);
    return NULL;
}

// To detach, a tracer has to stop the thread, which would interrupt its call. One that ends lets go
// without a stop, so the tracer is a thread made for the purpose.
static bool run_in_tracer(struct errand *errand)
{
    pthread_attr_t attributes;
    pthread_t tracer;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    int error = pthread_create(&tracer, &attributes, run_errand, errand);
    pthread_attr_destroy(&attributes);
    if (error != 0)
        return false;
    pthread_join(tracer, NULL);
    // The join returns a little before the tracer lets go. Until then, the relay's own waitpid
    // could take the thread's stop, and the signal with it.
    while (syscall(SYS_tgkill, getpid(), errand->tracer, 0) == 0)
        sched_yield();
    return true;
}

void signal_hold_run(pid_t thread, void (*work)(void *context), void *context)
{
    if (!abilities.may_trace || !run_in_tracer(&(struct errand){thread, work, context, 0}))
        work(context);
}

// select and pselect.
#include <limits.h>
#include <string.h>

#include "core/base/arena.h"
#include "shim/ready/waiter.h"
#include "shim/state/lock.h"
#include "shim/state/process.h"
#include "shim/sys/inspect.h"
#include "shim/sys/real.h"
#include "shim/sys/vector.h"

#define WORD_BITS ((int)(sizeof(unsigned long) * CHAR_BIT))
#define WORDS_ON_STACK (4096 / WORD_BITS)
#define NS_PER_US 1000
#define US_PER_S 1000000

enum {
    READ_SET,
    WRITE_SET,
    URGENT_SET,
    SETS
};

struct select_call {
    struct waiter waiter;
    int count;
    fd_set *sets[SETS]; // the program's, which may be longer or shorter than an fd_set
    int (*real)(const struct select_call *call, int64_t timeout_ns);
    size_t words;
    unsigned long *asked; // a copy of each set, because the kernel overwrites them
};

static const uint32_t events_of_set[] = {[READ_SET] = POLLIN, [WRITE_SET] = POLLOUT};

static void restore_sets(const struct select_call *call)
{
    for (int set = 0; set < SETS; set++) {
        if (call->sets[set])
            memcpy(call->sets[set], call->asked + set * call->words, call->words * sizeof(long));
    }
}

// Clears each bit of the read and write sets for which `keep` says no. Returns how many it cleared.
static int filter_sets(const struct select_call *call, struct ready_filter *filter,
                       bool (*keep)(struct ready_filter *filter, int fd, uint32_t events))
{
    int cleared = 0;
    for (int set = READ_SET; set <= WRITE_SET; set++) {
        unsigned long *words = (unsigned long *)call->sets[set];
        for (size_t i = 0; words && i < call->words; i++) {
            for (unsigned long bits = words[i]; bits; bits &= bits - 1) {
                int bit = __builtin_ctzl(bits);
                int fd = (int)i * WORD_BITS + bit;
                if (fd < call->count && !keep(filter, fd, events_of_set[set])) {
                    words[i] &= ~(1UL << bit);
                    cleared++;
                }
            }
        }
    }
    return cleared;
}

static int ask(struct waiter *waiter, int64_t timeout_ns)
{
    struct select_call *call = (struct select_call *)waiter;
    restore_sets(call);
    return call->real(call, timeout_ns);
}

static bool is_ready(struct ready_filter *filter, int fd, uint32_t events)
{
    return ready_filter_descriptor(filter, fd, events, events) != 0;
}

static int sift(struct waiter *waiter, struct ready_filter *filter, int ready)
{
    filter->blind_to_hangups = true;
    return ready - filter_sets((struct select_call *)waiter, filter, is_ready);
}

static bool is_not_waiting(struct ready_filter *filter, int fd, uint32_t events)
{
    return !(ready_filter_events_of(ready_filter_waiting(filter, fd)) & events);
}

static int doze(struct waiter *waiter, struct ready_filter *filter, int64_t timeout_ns)
{
    struct select_call *call = (struct select_call *)waiter;
    restore_sets(call);
    filter_sets(call, filter, is_not_waiting);
    return call->real(call, timeout_ns);
}

static bool is_refused(struct ready_filter *filter, int fd, uint32_t events)
{
    (void)filter;
    return events == POLLIN && waiter_takes_refusal(fd);
}

static bool is_never_kept(struct ready_filter *filter, int fd, uint32_t events)
{
    (void)filter, (void)fd, (void)events;
    return false;
}

static int report_refused(struct waiter *waiter)
{
    struct select_call *call = (struct select_call *)waiter;
    restore_sets(call);
    int asked = filter_sets(call, NULL, is_never_kept);
    restore_sets(call);
    if (call->sets[URGENT_SET])
        memset(call->sets[URGENT_SET], 0, call->words * sizeof(long));
    return asked - filter_sets(call, NULL, is_refused);
}

// Programs pass their descriptor limit as the count, with sets of the usual size. The kernel stops
// at the end of its table, and so must we.
static int count_in_use(int count)
{
    char status[512];
    if (count <= FD_SETSIZE || kernel_file_flags(count - 1) >= 0)
        return count;
    const char *field = kernel_read_file("/proc/self/status", status, sizeof(status))
                            ? strstr(status, "\nFDSize:")
                            : NULL;
    long size = field ? strtol(field + strlen("\nFDSize:"), NULL, 10) : FD_SETSIZE;
    return (int)min_i64(count, size);
}

static bool is_valid(const struct select_call *call, int64_t timeout_ns)
{
    for (int set = 0; set < SETS; set++) {
        if (call->sets[set] && !may_read(call->sets[set]))
            return false;
    }
    return process_is_limiting() && call->count >= 0 && timeout_ns != TIMEOUT_INVALID;
}

static int run(struct select_call *call, int64_t timeout_ns)
{
    unsigned long on_stack[SETS * WORDS_ON_STACK];
    call->waiter = (struct waiter){ask, sift, doze, report_refused, call->waiter.mask};
    call->count = count_in_use(call->count);
    call->words = ((size_t)call->count + WORD_BITS - 1) / WORD_BITS;
    size_t size = SETS * call->words * sizeof(long);
    unsigned long *asked = size <= sizeof(on_stack) ? on_stack : arena_map(size);
    if (!asked)
        return call->real(call, timeout_ns);
    for (int set = 0; set < SETS; set++) {
        if (call->sets[set])
            memcpy(asked + set * call->words, call->sets[set], call->words * sizeof(long));
    }
    call->asked = asked;
    int result = waiter_run(&call->waiter, timeout_ns);
    if (result < 0)
        restore_sets(call);
    call->asked = NULL;
    if (asked != on_stack)
        arena_unmap(asked, size);
    return result;
}

// select, unlike the others, carries microseconds over into seconds, and reports the time left.

static int64_t timeout_from_timeval(int64_t seconds, int64_t us)
{
    if (seconds < 0 || us < 0)
        return TIMEOUT_INVALID;
    return timeout_from_parts(min_i64(seconds, INT32_MAX) + us / US_PER_S,
                              us % US_PER_S * NS_PER_US);
}

static int run_counting_down(struct select_call *call, int64_t *timeout_ns)
{
    int64_t start_ns = clock_now_ns();
    int result = run(call, *timeout_ns);
    if (*timeout_ns != NEVER_NS)
        *timeout_ns = result == 0 ? 0 : max_i64(0, *timeout_ns - (clock_now_ns() - start_ns));
    return result;
}

#define TIMEOUT_FROM_TIMEVAL(pointer)                                                              \
    ((pointer) ? timeout_from_timeval((pointer)->tv_sec, (pointer)->tv_usec) : NEVER_NS)
#define TIMEVAL_OF(type, timeout_ns)                                                               \
    ((type){(timeout_ns) / NS_PER_S, ((timeout_ns) % NS_PER_S + NS_PER_US - 1) / NS_PER_US})
#define SETS_OF(call)                                                                              \
    (call)->count, (call)->sets[READ_SET], (call)->sets[WRITE_SET], (call)->sets[URGENT_SET]

static int real_select(const struct select_call *call, int64_t timeout_ns)
{
    return REAL(select)(SETS_OF(call),
                        timeout_ns == NEVER_NS ? NULL : &TIMEVAL_OF(struct timeval, timeout_ns));
}

HOOK int select(int count, fd_set *in, fd_set *out, fd_set *urgent, struct timeval *timeout)
{
    struct select_call call = {.count = count, .sets = {in, out, urgent}, .real = real_select};
    int64_t timeout_ns = TIMEOUT_FROM_TIMEVAL(timeout);
    if (!is_valid(&call, timeout_ns))
        return REAL(select)(count, in, out, urgent, timeout);
    int result = run_counting_down(&call, &timeout_ns);
    if (timeout && timeout_ns != NEVER_NS)
        *timeout = TIMEVAL_OF(struct timeval, timeout_ns / NS_PER_US * NS_PER_US);
    return result;
}
#ifdef __GLIBC__
HOOK_ALIAS(__select, select);
#endif

static int real_pselect(const struct select_call *call, int64_t timeout_ns)
{
    return REAL(pselect)(SETS_OF(call), TIMEOUT_TO_TIMESPEC(struct timespec, timeout_ns),
                         call->waiter.mask);
}

HOOK int pselect(int count, fd_set *in, fd_set *out, fd_set *urgent, const struct timespec *timeout,
                 const sigset_t *mask)
{
    struct select_call call = {
        .count = count, .sets = {in, out, urgent}, .waiter.mask = mask, .real = real_pselect};
    int64_t timeout_ns = TIMEOUT_FROM_TIMESPEC(timeout);
    return is_valid(&call, timeout_ns) ? run(&call, timeout_ns)
                                       : REAL(pselect)(count, in, out, urgent, timeout, mask);
}

#if HAVE_TIME64
static int real_select64(const struct select_call *call, int64_t timeout_ns)
{
    return REAL(__select64)(
        SETS_OF(call), timeout_ns == NEVER_NS ? NULL : &TIMEVAL_OF(struct timeval64, timeout_ns));
}

HOOK int __select64(int count, fd_set *in, fd_set *out, fd_set *urgent, struct timeval64 *timeout)
{
    struct select_call call = {.count = count, .sets = {in, out, urgent}, .real = real_select64};
    int64_t timeout_ns = TIMEOUT_FROM_TIMEVAL(timeout);
    if (!is_valid(&call, timeout_ns))
        return REAL(__select64)(count, in, out, urgent, timeout);
    int result = run_counting_down(&call, &timeout_ns);
    if (timeout && timeout_ns != NEVER_NS)
        *timeout = TIMEVAL_OF(struct timeval64, timeout_ns / NS_PER_US * NS_PER_US);
    return result;
}

static int real_pselect64(const struct select_call *call, int64_t timeout_ns)
{
    return REAL(__pselect64)(SETS_OF(call), TIMEOUT_TO_TIMESPEC(struct timespec64, timeout_ns),
                             call->waiter.mask);
}

HOOK int __pselect64(int count, fd_set *in, fd_set *out, fd_set *urgent,
                     const struct timespec64 *timeout, const sigset_t *mask)
{
    struct select_call call = {
        .count = count, .sets = {in, out, urgent}, .waiter.mask = mask, .real = real_pselect64};
    int64_t timeout_ns = TIMEOUT_FROM_TIMESPEC(timeout);
    return is_valid(&call, timeout_ns) ? run(&call, timeout_ns)
                                       : REAL(__pselect64)(count, in, out, urgent, timeout, mask);
}
#endif

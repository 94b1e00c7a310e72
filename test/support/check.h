// The harness of the tests in C. Include it once in a file of TEST(a_sentence_about_behaviour) {
// ... } blocks; it supplies main(), which prints TAP. Each test runs in a process of its own, so a
// crash, a hang or a failed check in any thread ends that test alone.
//
// An argument selects the tests whose names contain it. CHECK_SEED changes the random seed, and
// TEST_TRIES how often a test that is only too slow may run. TEST_SLACK_MS is how late it may be.
#ifndef TEST_SUPPORT_CHECK_H
#define TEST_SUPPORT_CHECK_H

#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK_TESTS_MAX 256
#define CHECK_TIMEOUT_S 60
#define CHECK_TRIES 6
#define CHECK_TOO_SLOW 75
#define CHECK_SKIPPED 77

#define TEST(name)                                                                                 \
    static void name(void);                                                                        \
    __attribute__((constructor)) static void register_##name(void)                                 \
    {                                                                                              \
        check_register(#name, name);                                                               \
    }                                                                                              \
    static void name(void)

#define CHECK(condition) check_true(__FILE__, __LINE__, #condition, (condition))

// Integers of any type, compared by value: -1 is below 0 and differs from UINT64_MAX.
#define CHECK_EQ(actual, expected) CHECK_ORDER(actual, ==, expected, CHECK_EQUAL)
#define CHECK_NE(actual, other) CHECK_ORDER(actual, !=, other, CHECK_BELOW | CHECK_ABOVE)
#define CHECK_LT(actual, bound) CHECK_ORDER(actual, <, bound, CHECK_BELOW)
#define CHECK_LE(actual, bound) CHECK_ORDER(actual, <=, bound, CHECK_BELOW | CHECK_EQUAL)
#define CHECK_GT(actual, bound) CHECK_ORDER(actual, >, bound, CHECK_ABOVE)
#define CHECK_GE(actual, bound) CHECK_ORDER(actual, >=, bound, CHECK_ABOVE | CHECK_EQUAL)

#define CHECK_NEAR(actual, expected, percent)                                                      \
    check_near(__FILE__, __LINE__, #actual " is within " #percent "% of " #expected,               \
               (double)(actual), (double)(expected), (percent))

#define CHECK_STR(actual, expected)                                                                \
    check_text(__FILE__, __LINE__, #actual, (actual), (expected), true)
#define CHECK_CONTAINS(actual, part)                                                               \
    check_text(__FILE__, __LINE__, #actual, (actual), (part), false)

// A long double holds every 64-bit integer exactly on x86 and aarch64.
#define CHECK_ORDER(left, sign, right, allowed)                                                    \
    check_order(__FILE__, __LINE__, #left " " #sign " " #right, (long double)(left),               \
                (long double)(right), (allowed))

enum {
    CHECK_BELOW = 1,
    CHECK_EQUAL = 2,
    CHECK_ABOVE = 4,
};

static struct {
    const char *name;
    void (*run)(void);
} check_tests[CHECK_TESTS_MAX];
static int check_test_count;
static _Thread_local char check_context[256];

// Why a try was too slow, or empty. It lies in shared memory, so any descendant can write it, also
// from a sandbox that allows no system call.
struct check_delay {
    char text[256];
};
static struct check_delay *check_delay;

// Says which case of a loop is running. It is printed if a check then fails.
__attribute__((format(printf, 1, 2))) static inline void check_case(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(check_context, sizeof check_context, format, arguments);
    va_end(arguments);
}

static inline _Noreturn void check_skip(const char *reason)
{
    printf("# %s\n", reason);
    exit(CHECK_SKIPPED);
}

static inline _Noreturn void check_fail(const char *file, int line, const char *what)
{
    printf("# %s:%d: failed: %s\n", file, line, what);
    if (check_context[0] != '\0')
        printf("# case: %s\n", check_context);
    _exit(EXIT_FAILURE);
}

// For a bound that a busy machine can break. The test goes on, and is tried again unless another
// check fails. Outside a test there is nobody to try again, so the exit status asks for it.
static inline void check_too_slow(const char *file, int line, const char *what)
{
    struct check_delay own;
    struct check_delay *delay = check_delay ? check_delay : &own;
    snprintf(delay->text, sizeof delay->text, "%s:%d: %s (%.100s)", file, line, what,
             check_context);
    if (delay == &own) {
        fprintf(stderr, "too slow: %s\n", own.text);
        _exit(CHECK_TOO_SLOW);
    }
}

static inline void check_true(const char *file, int line, const char *what, bool holds)
{
    if (!holds)
        check_fail(file, line, what);
}

static inline void check_order(const char *file, int line, const char *what, long double left,
                               long double right, int allowed)
{
    if ((left < right && (allowed & CHECK_BELOW)) || (left == right && (allowed & CHECK_EQUAL)) ||
        (left > right && (allowed & CHECK_ABOVE)))
        return;
    printf("#  left: %.20Lg\n# right: %.20Lg\n", left, right);
    check_fail(file, line, what);
}

static inline void check_near(const char *file, int line, const char *what, double actual,
                              double expected, double percent)
{
    check_order(file, line, what, actual, expected * (100 - percent) / 100,
                CHECK_ABOVE | CHECK_EQUAL);
    check_order(file, line, what, actual, expected * (100 + percent) / 100,
                CHECK_BELOW | CHECK_EQUAL);
}

static inline void check_text(const char *file, int line, const char *what, const char *actual,
                              const char *expected, bool whole)
{
    if (actual && (whole ? strcmp(actual, expected) == 0 : strstr(actual, expected) != NULL))
        return;
    printf("#   actual: \"%s\"\n# expected: \"%s\"\n", actual ? actual : "(null)", expected);
    check_fail(file, line, what);
}

// Long sweeps take every seventh case under AddressSanitizer, which is several times slower.
#ifdef __SANITIZE_ADDRESS__
#define SWEEP_STEP 7
#else
#define SWEEP_STEP 1
#endif

// SplitMix64: any state is a good seed.
struct prng {
    uint64_t state;
};

static inline struct prng prng_seeded(uint64_t seed)
{
    const char *chosen = getenv("CHECK_SEED");
    return (struct prng){seed + ((chosen ? strtoull(chosen, NULL, 0) : 0) << 32)};
}

static inline uint64_t prng_next(struct prng *prng)
{
    uint64_t bits = prng->state += UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ (bits >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ (bits >> 27)) * UINT64_C(0x94d049bb133111eb);
    return bits ^ (bits >> 31);
}

static inline uint64_t prng_below(struct prng *prng, uint64_t bound)
{
    return prng_next(prng) % bound;
}

// Both ends are included.
static inline uint64_t prng_between(struct prng *prng, uint64_t low, uint64_t high)
{
    return low + prng_below(prng, high - low + 1);
}

static inline void check_register(const char *name, void (*run)(void))
{
    if (check_test_count == CHECK_TESTS_MAX)
        abort();
    check_tests[check_test_count].name = name;
    check_tests[check_test_count++].run = run;
}

static inline struct check_delay *check_share_delays(int count)
{
    void *delays = mmap(NULL, count * sizeof(struct check_delay), PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (delays == MAP_FAILED)
        abort();
    return delays;
}

// Returns EXIT_SUCCESS, EXIT_FAILURE, CHECK_SKIPPED or CHECK_TOO_SLOW, and clears the delay.
static inline int check_await(pid_t child, struct check_delay *delay)
{
    int status = 0;
    if (child < 0 || waitpid(child, &status, 0) != child)
        abort();
    bool slow = delay->text[0] != '\0';
    if (slow)
        printf("# too slow: %s\n", delay->text);
    delay->text[0] = '\0';
    if (WIFSIGNALED(status))
        printf("# ended by a signal: %s\n", strsignal(WTERMSIG(status)));
    if (status == 0)
        return slow ? CHECK_TOO_SLOW : EXIT_SUCCESS;
    return WIFEXITED(status) && WEXITSTATUS(status) == CHECK_SKIPPED ? CHECK_SKIPPED : EXIT_FAILURE;
}

// The pause grows, so that the tries do not all meet one busy spell. Root also gets ahead of the
// load.
static inline bool check_may_try_again(int tries)
{
    const char *chosen = getenv("TEST_TRIES");
    if (tries >= (chosen ? strtol(chosen, NULL, 10) : CHECK_TRIES))
        return false;
    setpriority(PRIO_PROCESS, 0, -15);
    usleep(tries * tries * 100000);
    return true;
}

static inline int check_run_test(int index)
{
    for (int tries = 1;; tries++) {
        pid_t child = fork();
        if (child == 0) {
            alarm(getenv("TEST_SLACK_MS") ? 10 * CHECK_TIMEOUT_S : CHECK_TIMEOUT_S);
            check_tests[index].run();
            exit(EXIT_SUCCESS);
        }
        int verdict = check_await(child, check_delay);
        if (verdict != CHECK_TOO_SLOW || !check_may_try_again(tries))
            return verdict;
    }
}

int main(int argc, char **argv)
{
    int count = 0;
    int failures = 0;

    setvbuf(stdout, NULL, _IOLBF, 0);
    check_delay = check_share_delays(1);
    for (int i = 0; i < check_test_count; i++) {
        if (argc > 1 && !strstr(check_tests[i].name, argv[1]))
            continue;
        int status = check_run_test(i);
        bool failed = status != EXIT_SUCCESS && status != CHECK_SKIPPED;
        failures += failed;
        printf("%s %d ", failed ? "not ok" : "ok", ++count);
        for (const char *letter = check_tests[i].name; *letter; letter++)
            putchar(*letter == '_' ? ' ' : *letter);
        puts(status == CHECK_SKIPPED ? " # skip" : "");
    }
    printf("1..%d\n", count);
    return failures == 0 && count > 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

#endif

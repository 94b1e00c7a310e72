// The shim's copy of a seccomp filter must give the kernel's verdicts.
#include "shim/sys/bpf.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "core/base/base.h"
#include "core/base/kernel_abi.h"
#include "test/support/check.h"

#define PROGRAMS 250
#define CALLS 24
#define RANDOM_STEPS 16
#define REFUSE (SECCOMP_RET_ERRNO | 1)
#define PICK(prng, array) (array)[prng_below(prng, COUNT_OF(array))]

struct filter {
    struct sock_filter code[64];
    unsigned short length;
};

static void add(struct filter *filter, int code, uint32_t constant, int if_true, int if_false)
{
    filter->code[filter->length++] = (struct sock_filter){code, if_true, if_false, constant};
}

static bool allows(const struct filter *filter, const struct seccomp_data *call)
{
    return bpf_allows(&(struct sock_fprog){filter->length, (struct sock_filter *)filter->code},
                      call);
}

static uint32_t random_word(struct prng *prng)
{
    static const uint32_t edges[] = {0, 1, 2, 31, 32, 64, INT32_MAX, 1U << 31, UINT32_MAX};
    return prng_below(prng, 2) ? PICK(prng, edges) : (uint32_t)prng_next(prng);
}

static void add_arithmetic(struct filter *filter, struct prng *prng, int source)
{
    static const int operations[] = {BPF_ADD, BPF_SUB, BPF_MUL, BPF_DIV, BPF_OR,
                                     BPF_AND, BPF_LSH, BPF_RSH, BPF_XOR, BPF_NEG};
    int operation = PICK(prng, operations);
    uint32_t constant = random_word(prng);
    if (operation == BPF_LSH || operation == BPF_RSH)
        constant %= 32;
    if (operation == BPF_DIV)
        constant |= 1;
    add(filter, BPF_ALU | operation | (operation == BPF_NEG ? 0 : source), constant, 0, 0);
}

// A jump may skip up to `room` instructions.
static void add_step(struct filter *filter, struct prng *prng, int room)
{
    static const int tests[] = {BPF_JEQ, BPF_JGT, BPF_JGE, BPF_JSET};
    static const int moves[] = {BPF_LD | BPF_IMM,  BPF_LDX | BPF_IMM,  BPF_LD | BPF_LEN,
                                BPF_LDX | BPF_LEN, BPF_MISC | BPF_TAX, BPF_MISC | BPF_TXA};
    static const int scratch[] = {BPF_LD | BPF_MEM, BPF_LDX | BPF_MEM, BPF_ST, BPF_STX};
    int source = prng_below(prng, 2) ? BPF_X : BPF_K;
    int skip = (int)prng_below(prng, min_i64(room, 3) + 1);
    uint64_t kind = prng_below(prng, 16);
    if (kind < 4)
        add(filter, BPF_LD | BPF_ABS,
            offsetof(struct seccomp_data, args) + 4 * prng_below(prng, 12), 0, 0);
    else if (kind < 6)
        add(filter, PICK(prng, moves), random_word(prng), 0, 0);
    else if (kind < 8)
        add(filter, PICK(prng, scratch), prng_below(prng, BPF_MEMWORDS), 0, 0);
    else if (kind < 10)
        add(filter, BPF_JMP | PICK(prng, tests) | source, random_word(prng), skip, skip / 2);
    else if (kind < 11)
        add(filter, BPF_JMP | BPF_JA, skip, 0, 0);
    else
        add_arithmetic(filter, prng, source);
}

// It decides about getppid alone, by one bit of what it has worked out.
static struct filter random_filter(struct prng *prng)
{
    struct filter filter = {0};
    add(&filter, BPF_LD | BPF_ABS, offsetof(struct seccomp_data, nr), 0, 0);
    add(&filter, BPF_JMP | BPF_JEQ, SYS_getppid, 1, 0);
    add(&filter, BPF_RET, SECCOMP_RET_ALLOW, 0, 0);
    add(&filter, BPF_LD | BPF_ABS, offsetof(struct seccomp_data, args), 0, 0);
    add(&filter, BPF_MISC | BPF_TAX, 0, 0, 0);
    for (int word = 0; word < BPF_MEMWORDS; word++)
        add(&filter, BPF_ST, word, 0, 0);
    for (int left = RANDOM_STEPS; left-- > 0;)
        add_step(&filter, prng, left);
    add(&filter, BPF_JMP | BPF_JSET, 1U << prng_below(prng, 32), 1, 0);
    add(&filter, BPF_RET, REFUSE, 0, 0);
    add(&filter, BPF_LD | BPF_IMM, SECCOMP_RET_ALLOW | prng_below(prng, 9), 0, 0);
    add(&filter, BPF_RET | BPF_A, 0, 0, 0);
    return filter;
}

// Returns how many calls were judged: a division by zero kills the child.
static int ask_kernel(const struct filter *filter, const struct seccomp_data *calls, bool *allowed)
{
    int *answered = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    bool *answers = (bool *)(answered + 1);
    pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_DUMPABLE, 0);
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
        struct sock_fprog program = {filter->length, (struct sock_filter *)filter->code};
        CHECK_EQ(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program), 0);
        for (; *answered < CALLS; ++*answered) {
            const __u64 *a = calls[*answered].args;
            answers[*answered] = syscall(SYS_getppid, (long)a[0], (long)a[1], (long)a[2],
                                         (long)a[3], (long)a[4], (long)a[5]) >= 0;
        }
        _exit(0);
    }
    int status = 0;
    CHECK_EQ(waitpid(child, &status, 0), child);
    CHECK(status == 0 || WTERMSIG(status) == SIGSYS);
    int judged = *answered + (status != 0);
    memcpy(allowed, answers, judged);
    munmap(answered, 1);
    return judged;
}

TEST(random_filters_give_the_verdicts_that_the_kernel_gives)
{
    if (prctl(PR_GET_SECCOMP) < 0)
        check_skip("the kernel has no seccomp");
    struct prng prng = prng_seeded(1);
    int verdicts[2] = {0, 0};
    for (int round = 0; round < PROGRAMS; round++) {
        struct filter filter = random_filter(&prng);
        struct seccomp_data calls[CALLS];
        bool allowed[CALLS];
        for (int i = 0; i < CALLS; i++) {
            calls[i] = (struct seccomp_data){.nr = SYS_getppid};
            for (int j = 0; j < 6; j++) {
                uint64_t high = random_word(&prng);
                calls[i].args[j] = (unsigned long)(high << 32 | random_word(&prng));
            }
        }
        check_case("filter %d", round);
        for (int i = 0, judged = ask_kernel(&filter, calls, allowed); i < judged; i++) {
            check_case("filter %d, call %d of %d", round, i + 1, judged);
            CHECK_EQ(allows(&filter, &calls[i]), allowed[i]);
            verdicts[allowed[i]]++;
        }
    }
    CHECK_GT(min_i64(verdicts[false], verdicts[true]), PROGRAMS);
}

TEST(only_allow_and_log_let_a_call_through)
{
    static const uint32_t verdicts[] = {
        SECCOMP_RET_ALLOW, SECCOMP_RET_LOG,   SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_KILL_THREAD,
        SECCOMP_RET_TRAP,  SECCOMP_RET_ERRNO, SECCOMP_RET_USER_NOTIF,   SECCOMP_RET_TRACE};
    for (size_t i = 0; i < COUNT_OF(verdicts); i++) {
        struct filter filter = {0};
        add(&filter, BPF_RET, verdicts[i] | 5, 0, 0);
        CHECK_EQ(allows(&filter, &(struct seccomp_data){0}), i < 2);
    }
}

TEST(the_empty_program_of_strict_mode_allows_nothing)
{
    CHECK(!allows(&(struct filter){0}, &(struct seccomp_data){0}));
}

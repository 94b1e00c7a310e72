#include "shim/sys/bpf.h"

#include <string.h>
#include <sys/syscall.h>

#include "core/base/base.h"

static const struct sock_filter write_only[] = {
    BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_write, 0, 1),
    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL),
};
const struct sock_fprog bpf_strict_mode = {COUNT_OF(write_only), (struct sock_filter *)write_only};

struct machine {
    uint32_t a, x;
    uint32_t scratch[BPF_MEMWORDS];
};

static uint32_t load(const struct machine *machine, struct sock_filter instruction,
                     const struct seccomp_data *call)
{
    uint32_t word = 0;
    switch (BPF_MODE(instruction.code)) {
    case BPF_IMM:
        return instruction.k;
    case BPF_ABS:
        if (instruction.k <= sizeof(*call) - sizeof(word))
            memcpy(&word, (const char *)call + instruction.k, sizeof(word));
        return word;
    case BPF_MEM:
        return machine->scratch[instruction.k % BPF_MEMWORDS];
    default:
        return sizeof(*call);
    }
}

static uint32_t calculate(int operation, uint32_t a, uint32_t operand)
{
    switch (operation) {
    case BPF_ADD:
        return a + operand;
    case BPF_SUB:
        return a - operand;
    case BPF_MUL:
        return a * operand;
    case BPF_DIV:
        return operand ? a / operand : 0;
    case BPF_OR:
        return a | operand;
    case BPF_AND:
        return a & operand;
    case BPF_LSH:
        return a << (operand % 32);
    case BPF_RSH:
        return a >> (operand % 32);
    case BPF_NEG:
        return -a;
    case BPF_MOD:
        return operand ? a % operand : 0;
    default:
        return a ^ operand;
    }
}

static uint32_t jump_length(struct sock_filter instruction, uint32_t a, uint32_t operand)
{
    int test = BPF_OP(instruction.code);
    if (test == BPF_JA)
        return instruction.k;
    bool holds = (test == BPF_JEQ && a == operand) || (test == BPF_JGT && a > operand) ||
                 (test == BPF_JGE && a >= operand) || (test == BPF_JSET && (a & operand));
    return holds ? instruction.jt : instruction.jf;
}

static uint32_t run(const struct sock_fprog *program, const struct seccomp_data *call)
{
    struct machine machine = {0};
    for (uint64_t at = 0; at < program->len; at++) {
        struct sock_filter instruction = program->filter[at];
        uint32_t operand = BPF_SRC(instruction.code) == BPF_X ? machine.x : instruction.k;
        switch (BPF_CLASS(instruction.code)) {
        case BPF_LD:
            machine.a = load(&machine, instruction, call);
            break;
        case BPF_LDX:
            machine.x = load(&machine, instruction, call);
            break;
        case BPF_ST:
            machine.scratch[instruction.k % BPF_MEMWORDS] = machine.a;
            break;
        case BPF_STX:
            machine.scratch[instruction.k % BPF_MEMWORDS] = machine.x;
            break;
        case BPF_ALU:
            if (operand == 0 &&
                (BPF_OP(instruction.code) == BPF_DIV || BPF_OP(instruction.code) == BPF_MOD))
                return 0;
            machine.a = calculate(BPF_OP(instruction.code), machine.a, operand);
            break;
        case BPF_JMP:
            at += jump_length(instruction, machine.a, operand);
            break;
        case BPF_RET:
            return BPF_RVAL(instruction.code) == BPF_A ? machine.a : instruction.k;
        default:
            if (BPF_MISCOP(instruction.code) == BPF_TXA)
                machine.a = machine.x;
            else
                machine.x = machine.a;
        }
    }
    return 0;
}

bool bpf_allows(const struct sock_fprog *program, const struct seccomp_data *call)
{
    uint32_t verdict = run(program, call) & SECCOMP_RET_ACTION_FULL;
    return verdict == SECCOMP_RET_ALLOW || verdict == SECCOMP_RET_LOG;
}

#include "shim/sys/bpf.h"

#include <string.h>
#include <sys/syscall.h>

#include "core/base/base.h"

#define VERDICT_MASK 0xffff0000U
#define VERDICT_ALLOW 0x7fff0000U
#define VERDICT_LOG 0x7ffc0000U
#define SCRATCH_WORDS 16

// An instruction's code is a class in its low three bits, with a mode or an operation above.
enum {
    LOAD_A,
    LOAD_X,
    STORE_A,
    STORE_X,
    ARITHMETIC,
    JUMP,
    RETURN,
    MOVE
};
enum {
    FROM_CONSTANT = 0,
    FROM_CALL = 1,
    FROM_SCRATCH = 3
};
enum {
    ADD,
    SUBTRACT,
    MULTIPLY,
    DIVIDE,
    OR,
    AND,
    LEFT,
    RIGHT,
    NEGATE,
    MODULO,
    XOR
};
enum {
    ALWAYS,
    EQUAL,
    GREATER,
    NOT_LESS,
    ANY_BIT
};
enum {
    OPERAND_IS_X = 0x08,
    RETURNS_A = 0x10,
    MOVES_TO_A = 0x80
};

static const struct bpf_instruction write_only[] = {
    {LOAD_A | FROM_CALL << 5, 0, 0, offsetof(struct bpf_call, number)},
    {JUMP | EQUAL << 4, 0, 1, SYS_write},
    {RETURN, 0, 0, VERDICT_ALLOW},
    {RETURN, 0, 0, 0},
};
const struct bpf_program bpf_strict_mode = {COUNT_OF(write_only), write_only};

struct machine {
    uint32_t a, x;
    uint32_t scratch[SCRATCH_WORDS];
};

static uint32_t load(const struct machine *machine, struct bpf_instruction instruction,
                     const struct bpf_call *call)
{
    uint32_t word = 0;
    switch (instruction.code >> 5) {
    case FROM_CONSTANT:
        return instruction.constant;
    case FROM_CALL:
        if (instruction.constant <= sizeof(*call) - sizeof(word))
            memcpy(&word, (const char *)call + instruction.constant, sizeof(word));
        return word;
    case FROM_SCRATCH:
        return machine->scratch[instruction.constant % SCRATCH_WORDS];
    default:
        return sizeof(*call);
    }
}

static uint32_t calculate(int operation, uint32_t a, uint32_t operand)
{
    switch (operation) {
    case ADD:
        return a + operand;
    case SUBTRACT:
        return a - operand;
    case MULTIPLY:
        return a * operand;
    case DIVIDE:
        return operand ? a / operand : 0;
    case OR:
        return a | operand;
    case AND:
        return a & operand;
    case LEFT:
        return a << (operand % 32);
    case RIGHT:
        return a >> (operand % 32);
    case NEGATE:
        return -a;
    case MODULO:
        return operand ? a % operand : 0;
    default:
        return a ^ operand;
    }
}

static uint32_t jump_length(struct bpf_instruction instruction, uint32_t a, uint32_t operand)
{
    int test = instruction.code >> 4;
    if (test == ALWAYS)
        return instruction.constant;
    bool holds = (test == EQUAL && a == operand) || (test == GREATER && a > operand) ||
                 (test == NOT_LESS && a >= operand) || (test == ANY_BIT && (a & operand));
    return holds ? instruction.if_true : instruction.if_false;
}

static uint32_t run(const struct bpf_program *program, const struct bpf_call *call)
{
    struct machine machine = {0};
    for (uint64_t at = 0; at < program->length; at++) {
        struct bpf_instruction instruction = program->instructions[at];
        uint32_t operand = instruction.code & OPERAND_IS_X ? machine.x : instruction.constant;
        switch (instruction.code & 7) {
        case LOAD_A:
            machine.a = load(&machine, instruction, call);
            break;
        case LOAD_X:
            machine.x = load(&machine, instruction, call);
            break;
        case STORE_A:
            machine.scratch[instruction.constant % SCRATCH_WORDS] = machine.a;
            break;
        case STORE_X:
            machine.scratch[instruction.constant % SCRATCH_WORDS] = machine.x;
            break;
        case ARITHMETIC:
            if (operand == 0 &&
                (instruction.code >> 4 == DIVIDE || instruction.code >> 4 == MODULO))
                return 0;
            machine.a = calculate(instruction.code >> 4, machine.a, operand);
            break;
        case JUMP:
            at += jump_length(instruction, machine.a, operand);
            break;
        case RETURN:
            return instruction.code & RETURNS_A ? machine.a : instruction.constant;
        default:
            if (instruction.code & MOVES_TO_A)
                machine.a = machine.x;
            else
                machine.x = machine.a;
        }
    }
    return 0;
}

bool bpf_allows(const struct bpf_program *program, const struct bpf_call *call)
{
    uint32_t verdict = run(program, call) & VERDICT_MASK;
    return verdict == VERDICT_ALLOW || verdict == VERDICT_LOG;
}

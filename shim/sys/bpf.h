// Runs a seccomp filter the way the kernel does.
#ifndef SHIM_SYS_BPF_H
#define SHIM_SYS_BPF_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define BPF_LENGTH_MAX 4096

// The kernel's struct sock_filter, sock_fprog and seccomp_data.
struct bpf_instruction {
    uint16_t code;
    uint8_t if_true;
    uint8_t if_false;
    uint32_t constant;
};

struct bpf_program {
    unsigned short length;
    const struct bpf_instruction *instructions;
};

struct bpf_call {
    int32_t number;
    uint32_t architecture;
    uint64_t instruction_pointer;
    uint64_t arguments[6];
};

// Allows write alone, which is all of strict mode that the shim has a use for.
extern const struct bpf_program bpf_strict_mode;

// Whether the call would simply be made. The kernel must have accepted the program.
bool bpf_allows(const struct bpf_program *program, const struct bpf_call *call);

#endif

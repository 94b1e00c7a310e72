// The input as a call and a filter. Even one that the kernel would refuse must end, within bounds.
#include "shim/sys/bpf.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bpf_call call;
    if (size < sizeof call + sizeof(struct bpf_instruction))
        return 0;
    memcpy(&call, data, sizeof call);
    unsigned short length = (size - sizeof call) / sizeof(struct bpf_instruction);
    // An allocation of the exact size, so that a step past its end is seen.
    struct bpf_instruction *code = malloc(length * sizeof *code);
    if (!code)
        return 0;
    memcpy(code, data + sizeof call, length * sizeof *code);
    bpf_allows(&(struct bpf_program){length, code}, &call);
    free(code);
    return 0;
}

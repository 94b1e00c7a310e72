// The input as a call and a filter. Even one that the kernel would refuse must end, within bounds.
#include "shim/sys/bpf.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct seccomp_data call;
    if (size < sizeof call + sizeof(struct sock_filter))
        return 0;
    memcpy(&call, data, sizeof call);
    unsigned short length = (size - sizeof call) / sizeof(struct sock_filter);
    // An allocation of the exact size, so that a step past its end is seen.
    struct sock_filter *code = malloc(length * sizeof *code);
    if (!code)
        return 0;
    memcpy(code, data + sizeof call, length * sizeof *code);
    bpf_allows(&(struct sock_fprog){length, code}, &call);
    free(code);
    return 0;
}

// Runs a seccomp filter the way the kernel does.
#ifndef SHIM_SYS_BPF_H
#define SHIM_SYS_BPF_H

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdbool.h>

// Allows write alone, which is all of strict mode that the shim has a use for.
extern const struct sock_fprog bpf_strict_mode;

// Whether the call would simply be made. The kernel must have accepted the program.
bool bpf_allows(const struct sock_fprog *program, const struct seccomp_data *call);

#endif

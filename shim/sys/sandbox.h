// The seccomp filters that the program has installed. A call that one forbids may kill the process,
// so the shim keeps a copy of each and runs it before making a call of its own.
#ifndef SHIM_SYS_SANDBOX_H
#define SHIM_SYS_SANDBOX_H

#include <stdbool.h>

#include "shim/sys/bpf.h"

// For callers that go through libc, and so cannot say exactly which call they will make.
enum sandbox_call {
    CALL_OPEN, // and whatever else it takes to use a file
    CALL_THREAD,
    CALL_SEND,
    CALL_GETSOCKOPT,
};

bool sandbox_allows(enum sandbox_call call);
bool sandbox_allows_call(long number, const long *arguments);

// Room for the copy of a filter, which is made before the filter can forbid that. It may be NULL,
// and then stands for a filter that forbids everything. One of the other two must follow.
struct filter *sandbox_prepare(void);
void sandbox_remember(struct filter *room, const struct sock_fprog *program);
void sandbox_discard(struct filter *room);

#endif

// A transfer on its way through the general path. It lives on the stack and owns nothing, so a
// thread may leave it at any moment, by siglongjmp or by cancellation.
#ifndef SHIM_TRANSFER_CALL_H
#define SHIM_TRANSFER_CALL_H

#include "core/tokens/nap.h"
#include "shim/sys/signals.h"
#include "shim/transfer/transfer.h"

// Besides 0 and error numbers, the steps of a call can answer this: its descriptor was not the
// socket that the table said.
#define CALL_MISTAKEN (-1)

// Blocking sends up to this size stay whole, so that two threads' records do not interleave.
#define RECORD_BYTES 4096

struct call {
    const struct transfer *transfer;
    struct sock *sock;
    struct flow *flow;
    uint32_t inode;
    size_t done;
    bool inspected;  // the kernel has confirmed the socket and `blocking`
    bool was_closed; // by another thread, so the number may be somebody else's
    bool blocking;
    bool outran_data;    // the present piece had more tokens than there were bytes to receive
    bool held_back;      // it ends early because of the limiter
    bool must_queue;     // its socket has had news, which would end every nap at once
    int64_t deadline_ns; // from SO_SNDTIMEO or SO_RCVTIMEO; 0 until it is needed
    struct signal_counts signals;
};

void call_begin(struct call *call, const struct transfer *transfer, struct sock *sock);

// Asks the kernel what the table only remembers. Returns 0 or CALL_MISTAKEN.
int call_inspect(struct call *call);

// Whether it may sleep for tokens.
bool call_may_wait(const struct call *call);

// Why the call must not go on, as an error number: a signal, its timeout, or a close. Else 0.
int call_check(struct call *call);

// Whether it has a timeout, and has waited for some of that.
static inline bool call_has_used_timeout(const struct call *call)
{
    return call->deadline_ns != 0 && call->deadline_ns != NEVER_NS;
}

// Sleeps on `word`, at most until `until_ns`, with call_check before and after.
int call_sleep(struct call *call, _Atomic uint32_t *word, uint32_t expected, int64_t until_ns);

// The same for a nap that has begun, which it ends.
int call_nap(struct call *call, struct nap *nap);

// For what nobody announces the end of. A call that may not wait gets EAGAIN.
int call_pause(struct call *call);

// Waits as a receive would, without touching the bytes.
int call_await_readable(struct call *call);

// Gets the permit for a piece, which is one real call for some of the `remaining` bytes. It waits
// if it must and may.
int piece_obtain(struct call *call, size_t remaining, struct permit *permit);

// Stops the permit at the quota, or answers EDQUOT.
int quota_admit(struct call *call);
int quota_apply(struct call *call, struct permit *permit);

#endif

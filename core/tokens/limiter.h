// One limit in one direction, as one process holds it: a token pool, and the source that feeds it.
#ifndef CORE_TOKENS_LIMITER_H
#define CORE_TOKENS_LIMITER_H

#include "core/supply/supply.h"
#include "core/tokens/agenda.h"
#include "core/tokens/token_pool.h"

// A slice is what the token pool gets at a time, and all that its bucket holds: 4 ms of the rate.
// At low rates it grows towards a packet that fills any link, but never past 75 ms of the rate.
// A long burst asks for few wake-ups rather than smoothness, so a slice is a sixteenth of that, up
// to a sixteenth of a second.
#define SLICE_NS (4 * NS_PER_MS)
#define SLICE_WORTHWHILE_BYTES 1200
#define SLICE_MAX_NS (75 * NS_PER_MS)
#define SLICES_PER_BURST 16
#define SLICE_MAX_BYTES (UINT64_C(8) << 20)
#define SMALL_BYTES 512

struct refiller;

// The locked fields come first, to keep the bucket of one limiter off the cache line of what the
// fast path only reads in its neighbour.
struct limiter {
    uint32_t epoch;      // the refiller's, when the queue was last valid
    int32_t recheck_ns;  // how often a waiter looks whether the limit has changed
    int64_t reserved_ns; // time bought from the source, which turns into tokens at `due_ns`
    int64_t due_ns;
    int64_t voided_ns;  // the source's, as last read
    int64_t stepped_ns; // the last step that left somebody waiting, else 0

    struct appointment step; // in the refiller's agenda

    struct token_pool token_pool;
    struct rate_source *source;
    struct refiller *refiller;

    // The limit as last read from the source. Written with the lock held, read without.
    _Atomic uint32_t generation;
    _Atomic uint32_t crowd; // flows that wait for tokens or were funded a moment ago
    _Atomic uint64_t rate;
    _Atomic int64_t depth_ns;
    _Atomic uint64_t slice;
    struct fraction carry;
    _Atomic int64_t crowded_until_ns; // `peak_crowd` flows went short shortly before
    _Atomic uint32_t peak_crowd;
    _Atomic uint32_t extra_level; // how much of the unused tokens a call in a crowd may take
    _Atomic int64_t extra_set_ns;

    struct supply supply;
    // Locked.
    int64_t asked_ns; // when it began to ask for its next purchase, else 0
    int64_t wait_ns;  // how long the latest took
    // Whose source counts the time waited here. Time in which several wait counts once.
    struct limiter *tally;
    int64_t tallied_until_ns;
    uint32_t busy_alike;         // of a socket's or a peer's limit: how many such were busy
    uint32_t counted_second;     // in the refiller's busy_count
    _Atomic uint64_t free_bytes; // of its source's count, what `auto` has given the tokens back for
    _Atomic bool is_upload;
    _Atomic bool is_auto;    // so its turns are at least AUTO_TURN_BYTES
    _Atomic bool sees_queue; // `auto` does, on the link
};

// It buys from the source's own timestamp and has no share, until `supply` is told otherwise.
void limiter_init(struct limiter *limiter, struct rate_source *source, struct refiller *refiller);

// False from a change of the limit, or a fork, until limiter_refresh.
static inline bool limiter_is_current(const struct limiter *limiter)
{
    return LOAD_RELAXED(&limiter->generation) == LOAD_RELAXED(&limiter->source->generation);
}

// Needs no lock.
void limiter_set_auto(struct limiter *limiter, bool is_auto, enum direction direction);

// Tokens at hand, without the lock.

// True if it is current and not paused.
bool limiter_is_open(const struct limiter *limiter);

// Takes up to `most` from the bucket and the source, provided that they have `least`, which may be
// the larger. Takes none if that would pass over other flows.
uint64_t limiter_take(struct limiter *limiter, uint64_t least, uint64_t most);

// For a turn that is about to wait `wait_ns` at another limiter: takes up to `most`, also of what
// would overflow the burst meanwhile.
uint64_t limiter_take_for_wait(struct limiter *limiter, uint64_t most, int64_t wait_ns);

// Pays for bytes that have passed. What the bucket lacks becomes the source's debt.
void limiter_pay(struct limiter *limiter, uint64_t tokens);

// Unused tokens go to the bucket, and on to the source if it is full.
void limiter_refund(struct limiter *limiter, uint64_t tokens);

// Unused tokens go straight to the source, where they first settle any debt.
void limiter_restore(struct limiter *limiter, uint64_t tokens);

// Leaves nothing unused in the bucket, so that a process that ends costs a shared source nothing.
void limiter_flush(struct limiter *limiter);

// In a forked child: the bucket's tokens are the parent's.
void limiter_forked(struct limiter *limiter);

// The rest is locked.

void limiter_refresh(struct limiter *limiter);

// What one flow gets in its turn: its share of a slice, but never a uselessly small one.
uint64_t limiter_quantum(const struct limiter *limiter);

// About how long a new turn would wait.
int64_t limiter_wait_ns(const struct limiter *limiter);

// Feeds the queue with all that is due. Returns when to come again, or NEVER_NS.
int64_t limiter_step(struct limiter *limiter, int64_t now_ns);

// About when the request is funded that brought token_pool.enqueued to `position`. It errs early.
int64_t limiter_estimate_ns(const struct limiter *limiter, uint64_t position);

// Before its memory is reused. No flow may still wait on it.
void limiter_destroy(struct limiter *limiter);

#endif

// How many sockets share one bucket. Each is steered to that part of the balance, so too high a
// count leaves tokens unused, and too low a one overdraws. It makes no system call.
#ifndef CLI_ATTACH_CROWD_H
#define CLI_ATTACH_CROWD_H

#include <stdbool.h>
#include <stdint.h>

#include "cli/attach/control.h"

// Longer than a round trip and the 200 ms that a sender waits before a small window.
#define EPOCH_NS 400000000

// All zeros to begin with.
struct crowd {
    uint64_t offered; // the bucket's counts as the epoch began
    uint32_t active, heavy;
    uint32_t heavy_before; // in the epoch before
    double relief;         // from 0 to nearly 1: the part of the count that is left out
    bool is_busy;          // bytes have come in this epoch or the one before
    bool was_busy;
    uint64_t dropped;
    unsigned epochs_to_make_up; // not 0 for a while after a drop
    unsigned epochs_to_recover; // and after one that has cut a sender's congestion window
};

void crowd_end_epoch(struct crowd *crowd, struct kernel_bucket *bucket);

// Sets the bucket's `crowd`. `elapsed_ns` is the time since the last call.
void crowd_update(struct crowd *crowd, struct kernel_bucket *bucket, int64_t balance,
                  int64_t elapsed_ns);

#endif

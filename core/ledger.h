// All that the members of a pool have in common. A private pool keeps one to itself.
#ifndef CORE_LEDGER_H
#define CORE_LEDGER_H

#include "core/settings.h"
#include "core/source.h"

// Bytes, both directions together.
struct quota {
    _Alignas(8) _Atomic uint64_t limit; // 0 for none
    _Atomic uint64_t taken;             // spent, or held by calls in flight
    _Atomic uint64_t spent;
    _Atomic uint64_t rate[DIRECTIONS]; // QUOTA_RATE; both 0 when calls fail instead
    _Atomic uint64_t warned;
    struct source after[DIRECTIONS]; // unlimited until the quota is spent
};

// Part of the shared pool's stored layout: no pointers, alike for 32-bit and 64-bit programs, and
// safe whatever another process writes into it. Only the rules in use are ever touched.
struct ledger {
    struct source main[DIRECTIONS];
    struct quota quota;
    _Atomic int64_t turn; // the timetable's turn that was last applied to `main`
    uint64_t reserved;
    struct source rules[RULES_MAX][DIRECTIONS];
};

// Sets every limit from `settings`. The memory is zeroed or was a ledger before.
void ledger_init(struct ledger *ledger, const struct settings *settings);

#endif

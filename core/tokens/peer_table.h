// What each peer address of each job has spent, for PER_HOST and PER_CLIENT. The processes of a job
// share it without a lock. Part of the shared pool's stored layout, and safe whatever it holds.
//
// Nobody holds an entry, so the dead leak none: one whose burst has long come back says nothing,
// and may be given to another peer. So a user looks its peer up each time.
#ifndef CORE_TOKENS_PEER_TABLE_H
#define CORE_TOKENS_PEER_TABLE_H

#include "core/base/base.h"
#include "core/supply/rate_source.h"

#define PEER_SETS 960
#define PEER_WAYS 32
#define PEER_HEARD_MARKS 65536
#define PEER_CALLED_MARKS 16384

struct peer_entry {
    _Alignas(8) _Atomic int64_t spent_until_ns[2][DIRECTIONS]; // from PER_HOST on
    _Atomic uint64_t bytes[DIRECTIONS];
    _Atomic uint32_t kept_until_s;
    _Atomic uint32_t job;
    uint8_t address[16];
};

struct peer_table {
    struct peer_set {
        _Alignas(8) _Atomic uint64_t keys[PEER_WAYS]; // 0 where it was never used
        struct peer_entry entries[PEER_WAYS];
    } sets[PEER_SETS];
    // Who spoke first over UDP, lately.
    _Atomic uint8_t heard[PEER_HEARD_MARKS];
    _Atomic uint32_t called[PEER_CALLED_MARKS];
};

struct peer_name {
    uint64_t key;
    uint32_t job;
    uint8_t address[16];
};

struct peer_name peer_name_of(uint32_t job, const uint8_t address[16]);

// Finds or makes the entry, and keeps it until `depth_ns` have come back. Where there is no room it
// is another peer's, and the two share one limit.
struct peer_entry *peer_table_claim(struct peer_table *table, const struct peer_name *name,
                                    int64_t depth_ns, int64_t now_ns);

// NULL if it has none of its own.
struct peer_entry *peer_table_find(struct peer_table *table, const struct peer_name *name);

// Whether an entry's peer has had traffic lately.
bool peer_entry_is_kept(const struct peer_entry *entry, int64_t now_ns);

// Whether the peer's UDP port wrote first, as a datagram passes in `direction`. In doubt it did, so
// that it is limited. Either answer must then be given to peer_table_remember, now and then.
bool peer_table_wrote_first(const struct peer_table *table, const struct peer_name *name,
                            uint16_t port, enum direction direction, int64_t now_ns);
void peer_table_remember(struct peer_table *table, const struct peer_name *name, uint16_t port,
                         bool wrote_first, int64_t now_ns);

#endif

// Finds watches: by an event's data word, by descriptor, by socket and by set.
#ifndef SHIM_READY_WATCH_TABLE_H
#define SHIM_READY_WATCH_TABLE_H

#include "core/base/hash.h"
#include "shim/ready/watch.h"

struct watch_key {
    uint64_t set;  // its address; 0 once the watch is gone
    uint64_t data; // as the kernel has it
};

// The low bit of a watch's `stamp`. The rest counts its lives, so a lock-free change to one that
// has ended fails.
#define WATCH_DELETED 1U

// Watches live in a slab, so a wait may read `key` and the atomic fields without the lock.
struct watch {
    struct watch_key key;
    UT_hash_handle hh;
    struct watch *prev, *next; // in its set
    struct watch *next_of_fd, *next_of_sock;
    struct sock *_Atomic sock; // NULL unless it is limited
    uint64_t program_data;
    int fd;
    _Atomic uint32_t stamp;
    _Atomic uint32_t events; // as the program gave them
    _Atomic uint8_t fired;   // directions with an edge of our making still to be seen
    _Atomic bool rearmed;    // we have changed the registration since the program did
    uint8_t parked;          // directions
    bool hushed;             // parked altogether, because a hang-up cannot be masked
    bool spent;              // one-shot, and reported
};

static inline struct epoll_set *watch_set(const struct watch *watch)
{
    return (struct epoll_set *)(uintptr_t)watch->key.set;
}

// A unique word of ours is this prefix, which no pointer or descriptor has, then a counter, then
// the low half of the program's word. That half is all that can mean anything to another program.
#define OUR_PREFIX UINT64_C(0xb37a)
#define OUR_PREFIX_SHIFT 48
#define OUR_COUNTER_SHIFT 32

static inline bool watch_data_is_ours(uint64_t data)
{
    return data >> OUR_PREFIX_SHIFT == OUR_PREFIX;
}

extern HIDDEN struct fdmap watches_by_fd;

static inline struct watch *watch_first_of_fd(int fd)
{
    return (struct watch *)fdmap_get(&watches_by_fd, fd);
}

// Without the lock. It may miss a watch that exists.
struct watch *watch_guess(const struct epoll_set *set, uint64_t data);

// The rest is locked.

struct watch *watch_by_data(const struct epoll_set *set, uint64_t data);
struct watch *watch_by_fd(const struct epoll_set *set, int fd);

// Replaces the program's word by one of ours if it is taken. False if those are all taken too.
bool watch_choose_data(const struct epoll_set *set, uint64_t *data);

// `data` is the kernel's word, and is not taken. NULL if there is no memory.
struct watch *watch_create(struct epoll_set *set, int fd, struct sock *sock, uint64_t data);
void watch_destroy(struct watch *watch);

// In a forked child. If another thread was in the middle of changing the table, it forgets every
// watch and set, which are then imported again.
void watch_table_mend(void);

#endif

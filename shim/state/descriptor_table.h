// A word for each descriptor number, which every hook reads first. socket/descriptor.h fills it.
#ifndef SHIM_STATE_DESCRIPTOR_TABLE_H
#define SHIM_STATE_DESCRIPTOR_TABLE_H

#include <stdbool.h>

#include "shim/sys/fdmap.h"

struct sock;

// Any other entry points to a struct sock.
enum {
    ENTRY_UNKNOWN = 0,
    ENTRY_FREE = 1, // never limited
    ENTRY_FILE = 3, // free because it was no socket
};

extern HIDDEN struct fdmap descriptors;

extern HIDDEN fdmap_leaf first_descriptors;

// One load. A number that is too high for that reads as unknown.
static inline uintptr_t descriptor_entry(int fd)
{
    if (!LIKELY((unsigned)fd < FDMAP_LEAF_SIZE))
        return ENTRY_UNKNOWN;
    return atomic_load_explicit(&first_descriptors[(unsigned)fd], memory_order_acquire);
}

static inline struct sock *entry_sock(uintptr_t entry)
{
    return entry & ENTRY_FREE ? NULL : (struct sock *)entry;
}

// True only if that is already known.
static inline bool descriptor_is_free(int fd)
{
    return (descriptor_entry(fd) & ENTRY_FREE) != 0;
}

#endif

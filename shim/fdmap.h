// A word for each descriptor number, read and written without a lock. Words start as 0.
#ifndef SHIM_FDMAP_H
#define SHIM_FDMAP_H

#include "core/base.h"

#define FDMAP_LEAF_SIZE 65536
#define FDMAP_LEAVES (INT32_MAX / FDMAP_LEAF_SIZE + 1)

// Keep it in static memory, where only the pages that are written cost anything. Higher numbers
// get leaves as they appear, so a hard limit of a billion descriptors reserves no address space.
struct fdmap {
    _Atomic int end; // above every slot handed out
    _Atomic uintptr_t low[FDMAP_LEAF_SIZE];
    _Atomic uintptr_t *_Atomic leaves[FDMAP_LEAVES];
};

uintptr_t fdmap_get_high(const struct fdmap *map, int fd);

// 0 for a number that has no word yet, or is too high to be looked up inline.
static inline uintptr_t fdmap_get_low(const struct fdmap *map, int fd)
{
    if (LIKELY((unsigned)fd < FDMAP_LEAF_SIZE))
        return atomic_load_explicit(&map->low[(unsigned)fd], memory_order_acquire);
    return 0;
}

static inline uintptr_t fdmap_get(const struct fdmap *map, int fd)
{
    return LIKELY((unsigned)fd < FDMAP_LEAF_SIZE) ? fdmap_get_low(map, fd)
                                                  : fdmap_get_high(map, fd);
}

// NULL for a negative number, or when there is no memory.
_Atomic uintptr_t *fdmap_slot(struct fdmap *map, int fd);

// The lowest number from `fd` on whose word is not 0, or -1.
int fdmap_next(const struct fdmap *map, int fd);

// Sets every word to 0.
void fdmap_clear(struct fdmap *map);

#endif

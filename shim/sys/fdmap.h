// A word for each descriptor number, read and written without a lock. Words start as 0.
#ifndef SHIM_SYS_FDMAP_H
#define SHIM_SYS_FDMAP_H

#include "core/base/base.h"

#define FDMAP_LEAF_SIZE 65536

typedef _Atomic uintptr_t fdmap_leaf[FDMAP_LEAF_SIZE];

// All zeros is an empty map. Leaves are mapped as numbers appear, so a hard limit of a billion
// descriptors reserves no address space, and only the pages that are written cost memory.
struct fdmap {
    _Atomic int end;     // above every slot handed out
    void *_Atomic first; // the fdmap_leaf for the lowest numbers; it may be given from the start
    void *_Atomic later; // an array of pointers to the others
};

uintptr_t fdmap_get_high(const struct fdmap *map, int fd);

static inline uintptr_t fdmap_get(const struct fdmap *map, int fd)
{
    if (!LIKELY((unsigned)fd < FDMAP_LEAF_SIZE))
        return fdmap_get_high(map, fd);
    _Atomic uintptr_t *leaf = atomic_load_explicit(&map->first, memory_order_acquire);
    return leaf ? atomic_load_explicit(&leaf[fd], memory_order_acquire) : 0;
}

// NULL for a negative number, or when there is no memory.
_Atomic uintptr_t *fdmap_slot(struct fdmap *map, int fd);

// The lowest number from `fd` on whose word is not 0, or -1.
int fdmap_next(const struct fdmap *map, int fd);

// Sets every word to 0.
void fdmap_clear(struct fdmap *map);

#endif

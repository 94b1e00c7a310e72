#include "shim/fdmap.h"

#include "core/arena.h"

#define LEAF_BYTES (FDMAP_LEAF_SIZE * sizeof(uintptr_t))

static _Atomic uintptr_t *high_leaf(const struct fdmap *map, int fd)
{
    return atomic_load_explicit(&map->leaves[fd / FDMAP_LEAF_SIZE], memory_order_acquire);
}

uintptr_t fdmap_get_high(const struct fdmap *map, int fd)
{
    _Atomic uintptr_t *leaf = fd < 0 ? NULL : high_leaf(map, fd);
    return leaf ? atomic_load_explicit(&leaf[fd % FDMAP_LEAF_SIZE], memory_order_acquire) : 0;
}

static _Atomic uintptr_t *make_leaf(struct fdmap *map, int fd)
{
    _Atomic uintptr_t *leaf = high_leaf(map, fd);
    if (leaf)
        return leaf;
    _Atomic uintptr_t *fresh = arena_map(LEAF_BYTES);
    if (!fresh || atomic_compare_exchange_strong(&map->leaves[fd / FDMAP_LEAF_SIZE], &leaf, fresh))
        return fresh;
    arena_unmap((void *)fresh, LEAF_BYTES);
    return leaf;
}

_Atomic uintptr_t *fdmap_slot(struct fdmap *map, int fd)
{
    if (fd < 0 || fd == INT32_MAX)
        return NULL;
    _Atomic uintptr_t *leaf = fd < FDMAP_LEAF_SIZE ? map->low : make_leaf(map, fd);
    if (!leaf)
        return NULL;
    int end = LOAD_RELAXED(&map->end);
    while (end <= fd && !atomic_compare_exchange_weak(&map->end, &end, fd + 1))
        ;
    return &leaf[fd % FDMAP_LEAF_SIZE];
}

int fdmap_next(const struct fdmap *map, int fd)
{
    for (int end = LOAD_RELAXED(&map->end); fd >= 0 && fd < end; fd++) {
        if (fd >= FDMAP_LEAF_SIZE && !high_leaf(map, fd))
            fd |= FDMAP_LEAF_SIZE - 1;
        else if (fdmap_get(map, fd))
            return fd;
    }
    return -1;
}

void fdmap_clear(struct fdmap *map)
{
    for (int fd = fdmap_next(map, 0); fd >= 0; fd = fdmap_next(map, fd + 1))
        STORE_RELAXED(fdmap_slot(map, fd), 0);
}

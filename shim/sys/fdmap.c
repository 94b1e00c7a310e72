#include "shim/sys/fdmap.h"

#include "core/base/arena.h"

#define LEAVES (INT32_MAX / FDMAP_LEAF_SIZE + 1)

static _Atomic uintptr_t *high_leaf(const struct fdmap *map, int fd)
{
    void *_Atomic *later = atomic_load_explicit(&map->later, memory_order_acquire);
    return later ? atomic_load_explicit(&later[fd / FDMAP_LEAF_SIZE], memory_order_acquire) : NULL;
}

uintptr_t fdmap_get_high(const struct fdmap *map, int fd)
{
    _Atomic uintptr_t *leaf = fd < 0 ? NULL : high_leaf(map, fd);
    return leaf ? atomic_load_explicit(&leaf[fd % FDMAP_LEAF_SIZE], memory_order_acquire) : 0;
}

static void *map_once(void *_Atomic *pointer, size_t size)
{
    void *memory = atomic_load_explicit(pointer, memory_order_acquire);
    if (memory)
        return memory;
    void *fresh = arena_map(size);
    if (!fresh || atomic_compare_exchange_strong(pointer, &memory, fresh))
        return fresh;
    arena_unmap(fresh, size);
    return memory;
}

static _Atomic uintptr_t *make_leaf(struct fdmap *map, int fd)
{
    if (fd < FDMAP_LEAF_SIZE)
        return map_once(&map->first, sizeof(fdmap_leaf));
    void *_Atomic *later = map_once(&map->later, LEAVES * sizeof(*later));
    return later ? map_once(&later[fd / FDMAP_LEAF_SIZE], sizeof(fdmap_leaf)) : NULL;
}

_Atomic uintptr_t *fdmap_slot(struct fdmap *map, int fd)
{
    if (fd < 0 || fd == INT32_MAX)
        return NULL;
    _Atomic uintptr_t *leaf = make_leaf(map, fd);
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

// Memory straight from the kernel, for code that may not call malloc.
#ifndef CORE_BASE_ARENA_H
#define CORE_BASE_ARENA_H

#include <stddef.h>

// Zeroed memory, or NULL. Needs no lock.
void *arena_map(size_t size);
void *arena_map_shared(size_t size);         // forks share it
void arena_unmap(void *memory, size_t size); // NULL is allowed

// For a process that may no longer call mmap: from now on memory comes from `reserve`, which is
// zeroed, and none is given back.
void arena_confine(void *reserve, size_t size);

// Objects of one type. The memory is never unmapped or used for another type, and a freed object
// keeps its contents, so a lock-free reader that lost a race with the free still reads an object of
// that type. The caller serialises slab_alloc and slab_free.
struct slab {
    size_t object_size;
    struct slab_slot *free;
    char *unused;
    size_t unused_size;
};

#define SLAB_OF(type)                                                                              \
    {                                                                                              \
        .object_size = sizeof(type)                                                                \
    }

// Aligned to 8 bytes. Zeroed the first time, as its last user left it after that. NULL if the
// kernel has no memory.
void *slab_alloc(struct slab *slab);
void slab_free(struct slab *slab, void *object);

#endif

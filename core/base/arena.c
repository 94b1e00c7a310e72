#include "core/base/arena.h"

#include <errno.h>
#include <sys/mman.h>

#include "core/base/base.h"

#define ALIGNMENT 64
#define CHUNK_BYTES ((size_t)64 * 1024)

struct slab_slot {
    struct slab_slot *next_free;
    _Alignas(8) char object[];
};

static char *_Atomic reserve_next;
static char *_Atomic reserve_end;

void arena_confine(void *reserve, size_t size)
{
    if (reserve_end)
        return;
    reserve_next = reserve;
    reserve_end = (char *)reserve + size;
}

static void *take_from_reserve(size_t size)
{
    size = (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    char *memory = reserve_next;
    while ((size_t)(reserve_end - memory) >= size) {
        if (atomic_compare_exchange_weak(&reserve_next, &memory, memory + size))
            return memory;
    }
    return NULL;
}

static void *map(size_t size, int sharing)
{
    if (reserve_end)
        return take_from_reserve(size);
    int saved_errno = errno;
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0);
    errno = saved_errno;
    return memory == MAP_FAILED ? NULL : memory;
}

void *arena_map(size_t size)
{
    return map(size, MAP_PRIVATE);
}

void *arena_map_shared(size_t size)
{
    return map(size, MAP_SHARED);
}

void arena_unmap(void *memory, size_t size)
{
    if (!memory || reserve_end)
        return;
    int saved_errno = errno;
    munmap(memory, size);
    errno = saved_errno;
}

void *slab_alloc(struct slab *slab)
{
    struct slab_slot *slot = slab->free;
    if (slot) {
        slab->free = slot->next_free;
        return slot->object;
    }
    size_t slot_size = sizeof(*slot) + (slab->object_size + 7) / 8 * 8;
    if (slab->unused_size < slot_size) {
        size_t chunk_size = max_u64(CHUNK_BYTES, slot_size);
        char *chunk = arena_map(chunk_size);
        if (!chunk)
            return NULL;
        slab->unused = chunk;
        slab->unused_size = chunk_size;
    }
    slot = (struct slab_slot *)slab->unused;
    slab->unused_size -= slot_size;
    slab->unused += slot_size;
    return slot->object;
}

void slab_free(struct slab *slab, void *object)
{
    struct slab_slot *slot = CONTAINER_OF(object, struct slab_slot, object);
    slot->next_free = slab->free;
    slab->free = slot;
}

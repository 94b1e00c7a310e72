#include "shim/ready/watch_table.h"

#include <utlist.h>

#include "shim/socket/descriptor.h"

#define GUESS_BITS 14

static struct slab slab = SLAB_OF(struct watch);
struct fdmap watches_by_fd;
static struct watch *by_key;
static _Atomic bool changing;
PLACED_LAST struct watch *_Atomic watch_guesses[1 << GUESS_BITS];

// It stays in the table, which uthash would otherwise unmap and map again with each lone watch.
static struct watch anchor;

static struct watch *_Atomic *guess_slot(const struct epoll_set *set, uint64_t data)
{
    const uint64_t golden_ratio = UINT64_C(0x9e3779b97f4a7c15);
    return &watch_guesses[(data + (uintptr_t)set) * golden_ratio >> (64 - GUESS_BITS)];
}

struct watch *watch_guess(const struct epoll_set *set, uint64_t data)
{
    struct watch *watch = atomic_load_explicit(guess_slot(set, data), memory_order_acquire);
    bool matches = watch && __atomic_load_n(&watch->key.set, __ATOMIC_RELAXED) == (uintptr_t)set &&
                   __atomic_load_n(&watch->key.data, __ATOMIC_RELAXED) == data;
    return matches ? watch : NULL;
}

struct watch *watch_by_data(const struct epoll_set *set, uint64_t data)
{
    struct watch_key key;
    struct watch *watch;
    memset(&key, 0, sizeof(key));
    key.set = (uintptr_t)set;
    key.data = data;
    HASH_FIND(hh, by_key, &key, sizeof(key), watch);
    if (watch)
        atomic_store_explicit(guess_slot(set, data), watch, memory_order_release);
    return watch;
}

bool watches_concern(int fd)
{
    return watch_first_of_fd(fd) != NULL;
}

struct watch *watch_by_fd(const struct epoll_set *set, int fd)
{
    struct watch *watch = watch_first_of_fd(fd);
    while (watch && watch_set(watch) != set)
        watch = watch->next_of_fd;
    return watch;
}

bool watch_choose_data(const struct epoll_set *set, uint64_t *data)
{
    static uint16_t counter;
    if (!watch_data_is_ours(*data) && !watch_by_data(set, *data))
        return true;
    for (int tries = 0; tries <= UINT16_MAX; tries++) {
        *data = OUR_PREFIX << OUR_PREFIX_SHIFT | (uint64_t)counter++ << OUR_COUNTER_SHIFT |
                (uint32_t)*data;
        if (!watch_by_data(set, *data))
            return true;
    }
    return false;
}

static bool add_to_hash(struct watch *watch)
{
    HASH_ADD(hh, by_key, key, sizeof(watch->key), watch);
    return watch->hh.tbl != NULL;
}

static struct watch *create(struct epoll_set *set, int fd, struct sock *sock, uint64_t data)
{
    // The slot in `descriptors` makes close_range visit this number.
    _Atomic uintptr_t *first = fdmap_slot(&descriptors, fd) ? fdmap_slot(&watches_by_fd, fd) : NULL;
    struct watch *watch = first && (by_key || add_to_hash(&anchor)) ? slab_alloc(&slab) : NULL;
    if (!watch)
        return NULL;
    __atomic_store_n(&watch->fd, fd, __ATOMIC_RELAXED);
    watch->parked = 0;
    STORE_RELAXED(&watch->sock, sock);
    __atomic_store_n(&watch->key.data, data, __ATOMIC_RELAXED);
    __atomic_store_n(&watch->key.set, (uintptr_t)set, __ATOMIC_RELAXED);
    if (!add_to_hash(watch)) {
        __atomic_store_n(&watch->key.set, 0, __ATOMIC_RELAXED);
        slab_free(&slab, watch);
        return NULL;
    }
    DL_APPEND(set->watches, watch);
    watch->next_of_fd = watch_first_of_fd(fd);
    STORE_RELAXED(first, (uintptr_t)watch);
    if (sock)
        LL_PREPEND2(sock->watches, watch, next_of_sock);
    return watch;
}

struct watch *watch_create(struct epoll_set *set, int fd, struct sock *sock, uint64_t data)
{
    changing = true;
    struct watch *watch = create(set, fd, sock, data);
    changing = false;
    return watch;
}

void watch_destroy(struct watch *watch)
{
    changing = true;
    struct sock *sock = LOAD_RELAXED(&watch->sock);
    struct watch *first = watch_first_of_fd(watch->fd);
    if (sock)
        LL_DELETE2(sock->watches, watch, next_of_sock);
    LL_DELETE2(first, watch, next_of_fd);
    STORE_RELAXED(fdmap_slot(&watches_by_fd, watch->fd), (uintptr_t)first);
    DL_DELETE(watch_set(watch)->watches, watch);
    HASH_DELETE(hh, by_key, watch);
    __atomic_store_n(&watch->key.set, 0, __ATOMIC_RELAXED);
    atomic_store(&watch->stamp, (watch->stamp | WATCH_DELETED) + 1);
    slab_free(&slab, watch);
    changing = false;
}

void watch_table_mend(void)
{
    if (!atomic_exchange(&changing, false))
        return;
    by_key = NULL;
    slab = (struct slab)SLAB_OF(struct watch);
    fdmap_clear(&watches_by_fd);
    fdmap_clear(&epoll_sets);
    for (size_t i = 0; i < COUNT_OF(watch_guesses); i++)
        STORE_RELAXED(&watch_guesses[i], NULL);
    for (int fd = fdmap_next(&descriptors, 0); fd >= 0; fd = fdmap_next(&descriptors, fd + 1)) {
        struct sock *sock = entry_sock(fdmap_get(&descriptors, fd));
        if (sock)
            sock->watches = NULL;
    }
}

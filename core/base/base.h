// Small helpers that the whole project uses.
#ifndef CORE_BASE_BASE_H
#define CORE_BASE_BASE_H

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define ALWAYS_INLINE __attribute__((always_inline)) static inline
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

// On the declaration of a variable, so that it is reached without an indirection.
#define HIDDEN __attribute__((visibility("hidden")))

// For a big, zeroed, global variable. The linker puts these after the rest, so that the small ones
// share a page, which a process pays one fault for.
#define PLACED_LAST __attribute__((common))

// For words that publish nothing but their own value.
#define LOAD_RELAXED(word) atomic_load_explicit(word, memory_order_relaxed)
#define STORE_RELAXED(word, value) atomic_store_explicit(word, value, memory_order_relaxed)
#define ADD_RELAXED(word, value) atomic_fetch_add_explicit(word, value, memory_order_relaxed)

static inline uint64_t min_u64(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t max_u64(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static inline int64_t min_i64(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t max_i64(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

#endif

#include "core/tokens/bucket.h"

static bool replace(struct bucket *bucket, uint64_t *seen, uint64_t balance)
{
    return *seen == balance ||
           atomic_compare_exchange_weak_explicit(&bucket->balance, seen, balance,
                                                 memory_order_relaxed, memory_order_relaxed);
}

void bucket_init(struct bucket *bucket, uint64_t capacity, uint64_t balance)
{
    STORE_RELAXED(&bucket->capacity, capacity);
    STORE_RELAXED(&bucket->balance, min_u64(balance, capacity));
}

uint64_t bucket_take_up_to(struct bucket *bucket, uint64_t tokens)
{
    uint64_t balance = bucket_balance(bucket);
    uint64_t taken;
    do {
        taken = min_u64(balance, tokens);
    } while (!replace(bucket, &balance, balance - taken));
    return taken;
}

uint64_t bucket_put(struct bucket *bucket, uint64_t tokens)
{
    uint64_t capacity = LOAD_RELAXED(&bucket->capacity);
    uint64_t balance = bucket_balance(bucket);
    uint64_t added;
    do {
        added = min_u64(tokens, capacity - min_u64(balance, capacity));
    } while (!replace(bucket, &balance, balance + added));
    return tokens - added;
}

void bucket_resize(struct bucket *bucket, uint64_t capacity)
{
    STORE_RELAXED(&bucket->capacity, capacity);
    uint64_t balance = bucket_balance(bucket);
    while (!replace(bucket, &balance, min_u64(balance, capacity)))
        ;
}

#include "core/tokens/peer_totals.h"

#include <string.h>

#include "core/tokens/peer_table.h"

#define TAG_IN_USE (UINT32_C(1) << 31)

uint32_t peer_tag_of(const uint8_t address[16])
{
    return (uint32_t)peer_name_of(WHOLE_POOL, address).key | TAG_IN_USE;
}

static uint32_t tag_in_job(uint32_t tag, uint32_t job)
{
    return (tag ^ job * UINT32_C(0x9e3779b1)) | TAG_IN_USE;
}

static struct peer_total *find(struct peer_totals *totals, uint32_t tag)
{
    struct peer_total *set = totals->sets[tag % PEER_TOTAL_SETS];
    for (int way = 0; way < PEER_TOTAL_WAYS; way++)
        if (LOAD_RELAXED(&set[way].tag) == tag)
            return &set[way];
    return NULL;
}

// An entry in use ranks above a free one, even before its first byte.
static uint64_t rank_of(const struct peer_total *total)
{
    return (LOAD_RELAXED(&total->tag) != 0) + LOAD_RELAXED(&total->inherited) +
           LOAD_RELAXED(&total->bytes[UP]) + LOAD_RELAXED(&total->bytes[DOWN]);
}

struct peer_total *peer_totals_claim(struct peer_totals *totals, const uint8_t address[16],
                                     uint32_t job)
{
    uint32_t tag = tag_in_job(peer_tag_of(address), job);
    struct peer_total *set = totals->sets[tag % PEER_TOTAL_SETS];
    for (int tries = 0; tries < PEER_TOTAL_WAYS; tries++) {
        struct peer_total *least = find(totals, tag);
        if (least != NULL)
            return least;
        least = set;
        for (int way = 1; way < PEER_TOTAL_WAYS; way++)
            least = rank_of(&set[way]) < rank_of(least) ? &set[way] : least;
        uint32_t old_tag = LOAD_RELAXED(&least->tag);
        uint64_t rank = rank_of(least);
        if (old_tag == tag || !atomic_compare_exchange_strong(&least->tag, &old_tag, tag))
            continue;
        for (int direction = UP; direction < DIRECTIONS && old_tag != 0; direction++)
            STORE_RELAXED(&least->bytes[direction], 0);
        STORE_RELAXED(&least->inherited, rank);
        STORE_RELAXED(&least->job, job);
        memcpy(least->address, address, sizeof least->address);
        return least;
    }
    return NULL;
}

void peer_totals_add(struct peer_totals *totals, uint32_t tag, uint32_t job,
                     enum direction direction, uint64_t bytes)
{
    struct peer_total *total = find(totals, tag_in_job(tag, job));
    if (total != NULL)
        ADD_RELAXED(&total->bytes[direction], bytes);
}

static uint64_t traffic_of(const struct peer_sum *sum)
{
    return sum->bytes[UP] + sum->bytes[DOWN];
}

// Two processes may have made an entry each at the same moment.
static size_t insert(struct peer_sum *list, size_t count, struct peer_sum sum)
{
    size_t place = 0;
    while (place < count && memcmp(list[place].address, sum.address, sizeof sum.address) != 0)
        place++;
    for (int direction = UP; direction < DIRECTIONS && place < count; direction++)
        sum.bytes[direction] += list[place].bytes[direction];
    count += place == count;
    for (; place > 0 && traffic_of(&list[place - 1]) < traffic_of(&sum); place--)
        list[place] = list[place - 1];
    list[place] = sum;
    return count;
}

// An entry that does not match its tag is damaged, or is being taken over.
size_t peer_totals_list(const struct peer_totals *totals, uint32_t job,
                        struct peer_sum list[PEER_TOTALS])
{
    size_t count = 0;
    for (size_t i = 0; i < PEER_TOTALS; i++) {
        const struct peer_total *total = &totals->sets[i / PEER_TOTAL_WAYS][i % PEER_TOTAL_WAYS];
        struct peer_sum sum = {
            .bytes = {LOAD_RELAXED(&total->bytes[UP]), LOAD_RELAXED(&total->bytes[DOWN])}};
        memcpy(sum.address, total->address, sizeof sum.address);
        if (traffic_of(&sum) > 0 && LOAD_RELAXED(&total->job) == job &&
            LOAD_RELAXED(&total->tag) == tag_in_job(peer_tag_of(sum.address), job))
            count = insert(list, count, sum);
    }
    return count;
}

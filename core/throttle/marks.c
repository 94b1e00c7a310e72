#include "core/throttle/marks.h"

#include <stddef.h>

static uint64_t mixed(uint64_t bits)
{
    bits = (bits ^ bits >> 32) * UINT64_C(0x9e3779b97f4a7c15);
    return bits ^ bits >> 29;
}

static struct mark_set *set_for(struct marks *marks, uint32_t job, enum mark_kind kind,
                                uint64_t value, uint32_t *mark)
{
    uint64_t bits = mixed(mixed(mixed(value) + ((uint64_t)job << 3 | kind)));
    uint32_t place = (uint32_t)(bits >> 32);
    *mark = (uint32_t)bits | 1;
    return kind >= MARK_CALLER ? &marks->callers[place % COUNT_OF(marks->callers)]
                               : &marks->listeners[place % COUNT_OF(marks->listeners)];
}

bool marks_have(struct marks *marks, uint32_t job, enum mark_kind kind, uint64_t value)
{
    uint32_t mark;
    const struct mark_set *set = set_for(marks, job, kind, value, &mark);
    for (size_t way = 0; way < MARK_WAYS; way++)
        if (atomic_load(&set->ways[way]) == mark)
            return true;
    return false;
}

void marks_add(struct marks *marks, uint32_t job, enum mark_kind kind, uint64_t value)
{
    uint32_t mark;
    struct mark_set *set = set_for(marks, job, kind, value, &mark);
    if (marks_have(marks, job, kind, value))
        return;
    for (size_t way = 0; way < MARK_WAYS && mark != 0; way++)
        mark = atomic_exchange(&set->ways[way], mark);
}

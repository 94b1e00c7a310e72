#include "cli/relay/loop/alarm.h"

#include <stdlib.h>

#include "cli/relay/loop/loop.h"
#include "cli/sys/clock.h"

#define FIRST_CAPACITY 64

static void ring_those_due(void);

// A binary heap of all that are open, earliest first.
static struct alarm **heap;
static size_t count;
static size_t capacity;
static struct timer timer = {.ring = ring_those_due};

static void put(struct alarm *alarm, size_t place)
{
    heap[place] = alarm;
    alarm->place = place;
}

static void settle(struct alarm *alarm, size_t place)
{
    for (; place > 0 && alarm->due_ns < heap[(place - 1) / 2]->due_ns; place = (place - 1) / 2)
        put(heap[(place - 1) / 2], place);
    for (size_t child; (child = 2 * place + 1) < count; place = child) {
        child += child + 1 < count && heap[child + 1]->due_ns < heap[child]->due_ns;
        if (heap[child]->due_ns >= alarm->due_ns)
            break;
        put(heap[child], place);
    }
    put(alarm, place);
}

static bool make_room(void)
{
    size_t wanted = capacity > 0 ? 2 * capacity : FIRST_CAPACITY;
    struct alarm **larger = reallocarray(heap, wanted, sizeof(struct alarm *));
    if (!larger)
        return false;
    heap = larger;
    capacity = wanted;
    return true;
}

bool alarm_open(struct alarm *alarm, void (*ring)(struct alarm *alarm))
{
    if (count == capacity && !make_room())
        return false;
    *alarm = (struct alarm){.ring = ring, .due_ns = NEVER_NS};
    put(alarm, count++);
    return true;
}

void alarm_close(struct alarm *alarm)
{
    struct alarm *last = heap[--count];
    if (last != alarm)
        settle(last, alarm->place);
}

void alarm_set(struct alarm *alarm, int64_t due_ns)
{
    if (alarm->due_ns == due_ns)
        return;
    alarm->due_ns = due_ns;
    settle(alarm, alarm->place);
    timer_set(&timer, due_ns);
}

static void ring_those_due(void)
{
    int64_t now_ns = clock_now_ns();
    while (count > 0 && heap[0]->due_ns <= now_ns) {
        struct alarm *alarm = heap[0];
        alarm_set(alarm, NEVER_NS);
        alarm->ring(alarm);
    }
    if (count > 0)
        timer_set(&timer, heap[0]->due_ns);
}

// Powers of two, so that many looks fall together.
#define LOOK_MIN_NS (INT64_C(1) << 21)
#define LOOK_MAX_NS (INT64_C(1) << 30)

void alarm_set_look(struct alarm *alarm, int64_t stirred_ns)
{
    int64_t now_ns = clock_now_ns();
    int64_t pause_ns = LOOK_MIN_NS;
    while (pause_ns < LOOK_MAX_NS && pause_ns < (now_ns - stirred_ns) / 4)
        pause_ns *= 2;
    alarm_set(alarm, (now_ns | (pause_ns - 1)) + 1);
}

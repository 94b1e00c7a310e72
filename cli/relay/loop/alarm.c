#include "cli/relay/loop/alarm.h"

#include "cli/relay/loop/loop.h"
#include "cli/sys/clock.h"
#include "core/base/base.h"

static struct appointment *agenda;

static void ring_those_due(void);

static struct timer timer = {.ring = ring_those_due};

void alarm_set(struct alarm *alarm, int64_t due_ns)
{
    if (alarm_is_set(alarm) && alarm->appointment.when_ns == due_ns)
        return;
    agenda_plan(&agenda, &alarm->appointment, due_ns);
    timer_set(&timer, due_ns);
}

static void ring_those_due(void)
{
    int64_t now_ns = clock_now_ns();
    while (agenda && agenda->when_ns <= now_ns) {
        struct alarm *alarm = CONTAINER_OF(agenda, struct alarm, appointment);
        alarm_cancel(alarm);
        alarm->ring(alarm);
    }
    if (agenda)
        timer_set(&timer, agenda->when_ns);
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

// Timers that come by the thousand, each with its own time. A struct timer is for the few.
#ifndef CLI_RELAY_LOOP_ALARM_H
#define CLI_RELAY_LOOP_ALARM_H

#include "core/tokens/agenda.h"

// Zeroed but for `ring`. Cancel it before its memory goes.
struct alarm {
    void (*ring)(struct alarm *alarm);
    struct appointment appointment;
};

// In place of its last time. It rings once.
void alarm_set(struct alarm *alarm, int64_t due_ns);

static inline void alarm_cancel(struct alarm *alarm)
{
    alarm_set(alarm, NEVER_NS);
}

static inline bool alarm_is_set(const struct alarm *alarm)
{
    return alarm->appointment.is_planned;
}

// For what no event tells of: sets it 2 ms ahead, or a quarter of the time since `stirred_ns`, but
// at most 1 s.
void alarm_set_look(struct alarm *alarm, int64_t stirred_ns);

#endif

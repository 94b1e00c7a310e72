// Timers that come by the thousand, each with its own time. A struct timer is for the few.
#ifndef CLI_RELAY_LOOP_ALARM_H
#define CLI_RELAY_LOOP_ALARM_H

#include <stddef.h>

#include "core/base/limit.h"

struct alarm {
    void (*ring)(struct alarm *alarm);
    int64_t due_ns; // NEVER_NS unless it is set
    size_t place;
};

// False without memory. After this, setting it cannot fail.
bool alarm_open(struct alarm *alarm, void (*ring)(struct alarm *alarm));
void alarm_close(struct alarm *alarm);

// In place of its last time. It rings once.
void alarm_set(struct alarm *alarm, int64_t due_ns);

// For what no event tells of: sets it 2 ms ahead, or a quarter of the time since `stirred_ns`, but
// at most 1 s.
void alarm_set_look(struct alarm *alarm, int64_t stirred_ns);

#endif

// The little that timetables and time zones need to know about days.
#ifndef CORE_POLICY_CALENDAR_H
#define CORE_POLICY_CALENDAR_H

#include <stdint.h>

#define HOUR_S INT64_C(3600)
#define DAY_S (24 * HOUR_S)
#define DAYS_PER_WEEK 7
#define EPOCH_WEEKDAY 3 // 1970-01-01 was a Thursday, and Monday is 0

// Never negative, unlike the % operator.
static inline int64_t floor_remainder(int64_t number, int64_t divisor)
{
    int64_t remainder = number % divisor;
    return remainder < 0 ? remainder + divisor : remainder;
}

#endif

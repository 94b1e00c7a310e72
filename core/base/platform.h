// What core/ needs from the world. Tests pass a fake clock here.
#ifndef CORE_BASE_PLATFORM_H
#define CORE_BASE_PLATFORM_H

#include <stdatomic.h>
#include <stdint.h>

struct platform {
    int64_t (*now_ns)(void);  // monotonic, not negative
    int64_t (*wall_ns)(void); // since 1970, for timetables

    // One lock guards every queue and cold table. Functions marked "locked" expect it held.
    // A program with one thread may leave these four empty, and then never calls refiller_run.
    void (*lock)(void);
    void (*unlock)(void);
    // Like a futex: sleeps while *word is `expected`, at most until the deadline.
    void (*wait)(_Atomic uint32_t *word, uint32_t expected, int64_t deadline_ns);
    void (*wake)(_Atomic uint32_t *word);
};

#endif

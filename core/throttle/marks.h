// The sockets by which a pool's jobs listen, and those by which they have called this machine. New
// marks push old ones out, and a connection whose mark is gone counts like any other.
#ifndef CORE_THROTTLE_MARKS_H
#define CORE_THROTTLE_MARKS_H

#include <stdbool.h>

#include "core/base/base.h"

#define MARK_WAYS 8

struct mark_set {
    _Atomic uint32_t ways[MARK_WAYS]; // the newest first
};

// Part of the shared pool's stored layout, and safe with any contents.
struct marks {
    struct mark_set listeners[128];
    struct mark_set callers[384];
};

enum mark_kind {
    MARK_PORT,     // the job has listened on it
    MARK_CALLED,   // it has called a port of that group on this machine
    MARK_LISTENER, // the rest are by the socket's cookie
    MARK_CALLER,   // whoever has answered it
    MARK_ANSWERED, // a caller that the job itself has answered
};

// Neither needs a lock.
void marks_add(struct marks *marks, uint32_t job, enum mark_kind kind, uint64_t value);
bool marks_have(struct marks *marks, uint32_t job, enum mark_kind kind, uint64_t value);

#endif

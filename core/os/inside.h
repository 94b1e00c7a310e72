// Tells the TCP connections that have both ends in one job. A job marks its listeners in each of
// its shared pools. A socket that is about to call one of those marks itself, for the end that
// accepts. Nothing here takes a lock or changes errno.
#ifndef CORE_OS_INSIDE_H
#define CORE_OS_INSIDE_H

#include "core/throttle/throttle.h"

// It may have yet to be bound.
void inside_note_listener(struct throttle *throttle, int fd);

// Whether the job has ever listened. If not, no connection can stay inside it.
bool inside_is_possible(struct throttle *throttle);

// Two steps before a socket connects to `peer`.
struct inside inside_find_listener(struct throttle *throttle, const struct endpoint *peer);
void inside_note_caller(struct throttle *throttle, struct inside inside, int fd, uint16_t port);

// For a socket that is connected already. `listener` is the one that it was accepted from, or -1.
struct inside inside_of(struct throttle *throttle, int fd, int listener);

#endif

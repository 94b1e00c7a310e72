// Tells the TCP connections that have both ends in one job. A job marks its listeners in each of
// its shared pools, and a socket that is about to call this machine marks itself, for the end that
// accepts. Each marks before its call, so of two that start together neither misses the other.
// Nothing here takes a lock or changes errno.
#ifndef CORE_OS_INSIDE_H
#define CORE_OS_INSIDE_H

#include "core/throttle/throttle.h"

// Whether this process is in a job with a shared pool. If not, the rest does nothing.
bool inside_is_possible(const struct throttle *throttle);

// Before anybody can know that it listens. One that has yet to be bound makes each later call to
// this machine ask the kernel, so the second leaves that one alone, and returns false.
void inside_note_listener(struct throttle *throttle, int fd);
bool inside_note_if_bound(struct throttle *throttle, int fd);

// Two steps before a socket connects to `peer`.
struct inside inside_find_listener(struct throttle *throttle, const struct endpoint *peer);
void inside_note_caller(struct throttle *throttle, struct inside inside, int fd,
                        const struct endpoint *peer);

// After that connect, if no listener was found before: one may have begun in between.
struct inside inside_find_late_listener(struct throttle *throttle, int fd,
                                        const struct endpoint *peer);

// For a socket that is connected already. `listener` is the one that it was accepted from, or -1.
struct inside inside_of(struct throttle *throttle, int fd, int listener);

#endif

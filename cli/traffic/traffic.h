// What is using the network, as any user may see it: TCP by consumer, and the rest as one sum.
#ifndef CLI_TRAFFIC_TRAFFIC_H
#define CLI_TRAFFIC_TRAFFIC_H

#include "cli/traffic/consumers.h"
#include "core/base/text.h"

// A consumer that has been idle for longer may be forgotten.
#define TRAFFIC_MEMORY_NS (30 * NS_PER_S)

bool traffic_begin(struct text *why);

// Sleeps until the deadline, or until `fd` has an event, which it returns. `fd` may be -1.
int traffic_wait(int fd, int64_t deadline_ns);

// Sets every consumer's rate, and that of the rest, for the time since the last call.
void traffic_measure(void);

// UDP, other namespaces and connections that were too brief to be seen. It has no key.
const struct consumer *traffic_other(void);

#endif

// Blocking calls that cannot be answered yet. A blocked call holds nothing of the program's open.
#ifndef CLI_RELAY_TRAP_BLOCKED_CALLS_H
#define CLI_RELAY_TRAP_BLOCKED_CALLS_H

#include "cli/relay/trap/notification.h"

// `serve` handles and answers a call anew, and returns what it answered.
void blocked_calls_open(int (*serve)(struct notification *notification));

// Keeps the call until blocked_calls_wake, a signal, or the socket's timeout `timeout_option`,
// which fails it with `timeout_error`. Returns what its handler is to return.
int blocked_calls_add(struct notification *notification, int timeout_option, int timeout_error);

// Keeps a call, even one that does not block, and serves it again a moment later.
int blocked_calls_delay(struct notification *notification, int64_t delay_ns);

// Serves the calls blocked on a socket, oldest first, until one is blocked again.
void blocked_calls_wake(uint64_t cookie);

// Serves each of them once, oldest first.
void blocked_calls_wake_all(uint64_t cookie);

#endif

// Connections that the program is done with, and whose last bytes still wait for the limit.
//
// A socket takes a few KiB at once, so a program that sends a little on each of many is never held
// back by a write. Its next connection waits instead.
#ifndef CLI_RELAY_TCP_CLOSED_BACKLOG_H
#define CLI_RELAY_TCP_CLOSED_BACKLOG_H

#include "cli/relay/tcp/connection.h"

// `descriptor_limit` is the relay's own.
void closed_backlog_open(uint64_t descriptor_limit);

// After each turn of a connection, its last one too.
void closed_backlog_update(struct connection *connection);

// Whether a connect that has succeeded should stay pending. It gets a turn when that may change.
bool closed_backlog_holds_back(const struct connection *connection);

// Whether so many are left that the relay would run out of descriptors.
bool closed_backlog_is_full(void);

#endif

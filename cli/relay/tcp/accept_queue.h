// Connections that the relay has accepted and could not hand over: a signal withdrew the call, or
// the program had no room for a descriptor. Each waits for the next accept on its listener.
//
// A program that polls first would never make that call. So for each of them the relay puts a
// connection of its own, a bell, into the listener's queue. The bell is reset when the listener
// closes, and the connection that waits is then reset too, as it would be in the queue.
#ifndef CLI_RELAY_TCP_ACCEPT_QUEUE_H
#define CLI_RELAY_TCP_ACCEPT_QUEUE_H

#include "cli/relay/tcp/connection.h"

// `cookie` is the listener's. `is_first` puts the connection ahead of those that wait.
void accept_queue_add(struct connection *connection, uint64_t cookie, bool is_first);

// The first that waits for the listener with this cookie, or NULL. Its bell stays, for the next.
struct connection *accept_queue_take(uint64_t listener_cookie);

// True if a connection from `peer` is a bell. `announced` gets the connection that it stood for, if
// that still waits: with SO_REUSEPORT, a bell can ring at another listener.
bool accept_queue_answer_bell(const union address *peer, struct connection **announced);

// Nobody is left to accept them.
void accept_queue_close(void);

#endif

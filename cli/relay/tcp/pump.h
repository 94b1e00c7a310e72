// Moves a connection's bytes, as its limits allow.
#ifndef CLI_RELAY_TCP_PUMP_H
#define CLI_RELAY_TCP_PUMP_H

#include "cli/relay/tcp/connection.h"

// False without memory.
bool pumps_open(void);

// Completes the link, whose program's half has been started.
bool pump_link(struct connection *connection);

// Opens a connection that is linked, and whose holder is known.
void pump_start(struct connection *connection);

// One turn in each direction.
void pump_advance(struct connection *connection);

// Asks whether the program has closed its socket, and sets `is_orphan`.
struct link_status pump_look_at_program(struct connection *connection);

#endif

// Connections that the program makes.
#ifndef CLI_RELAY_TCP_DIAL_H
#define CLI_RELAY_TCP_DIAL_H

#include "cli/relay/tcp/connection.h"
#include "cli/relay/trap/notification.h"

// `retries` is NULL when the budget is off.
void dial_open(struct retries *retries);

// Handles connect, and sends with MSG_FASTOPEN, on a TCP socket.
int dial_serve(struct notification *notification);

// For a connection that is dialing. Returns whether it still is.
bool dial_advance(struct connection *connection);

#endif

// Calls on a relayed socket that are about the real connection: its addresses, options and error.
#ifndef CLI_RELAY_QUERY_H
#define CLI_RELAY_QUERY_H

#include "cli/relay/notification.h"

// Handles getsockname and getpeername.
int query_serve_address(struct call *call);

// Handles getsockopt and setsockopt.
int query_serve_option(struct call *call);

#endif

// Calls on a relayed socket that are about the real connection: its addresses, options and error.
#ifndef CLI_RELAY_TCP_QUERY_H
#define CLI_RELAY_TCP_QUERY_H

#include "cli/relay/trap/notification.h"

// Handles getsockname and getpeername.
int query_serve_address(struct notification *notification);

// Handles getsockopt and setsockopt.
int query_serve_option(struct notification *notification);

#endif

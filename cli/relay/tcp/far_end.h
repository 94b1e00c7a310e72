// A connection with both ends in the job passes the relay twice. On a slow network the side that
// connected bears the delay and the limits. The side that accepted, the far end, is free of them.
#ifndef CLI_RELAY_TCP_FAR_END_H
#define CLI_RELAY_TCP_FAR_END_H

#include "cli/relay/tcp/connection.h"

// Whether the job itself made this connection that it has accepted. Ask once.
bool far_end_claim(const struct connection *accepted);

#endif

// Connections that the program accepts. Its listening socket is the real one, and stays its own.
#ifndef CLI_RELAY_TCP_ACCEPT_H
#define CLI_RELAY_TCP_ACCEPT_H

#include "cli/relay/trap/notification.h"

void accept_open(void);

// Handles accept and accept4 on a TCP socket.
int accept_serve(struct notification *notification);

#endif

// A connection that a step inherits. The program gets a link in its place, and the real socket
// becomes the outer one.
//
// Other processes may have that socket too, such as the shell that opened it. So the relay changes
// nothing about it, and only lends its input: bytes leave its queue once the program has read them,
// and the rest is there for the next reader.
#ifndef CLI_RELAY_TCP_INHERITED_H
#define CLI_RELAY_TCP_INHERITED_H

#include "cli/relay/tcp/connection.h"
#include "cli/relay/trap/notification.h"

#define LOAN_MAX_BYTES (256 * 1024)

struct loan {
    uint64_t cookie;       // of the real socket
    uint64_t position;     // in the stream, of the first byte in its queue
    uint64_t lent_bytes;   // from there on; they are in the link too
    uint64_t paid_bytes;   // that were lent once and taken back, and so are not paid for again
    uint64_t window_bytes; // the most to lend
    bool is_shut_down;     // by the program, which a close does not do to a shared socket
};

// Handles INHERITED_MARK.
int inherited_serve(struct notification *notification);

// Takes from the real socket what the program has read. It must come before the link's end is lost.
void loan_settle(struct connection *connection);

// How many more bytes may be lent now.
uint64_t loan_room(const struct connection *connection);

// Returns how many it has lent.
uint64_t loan_extend(struct connection *connection, uint64_t bytes, char buffer[LOAN_MAX_BYTES]);

// Whether the program has read all that will come. Sets the outer end's `error` after a reset.
bool loan_is_over(struct connection *connection);

#endif

// Receive buffers are fitted to the limit, so that neither the program nor its peer can run far
// ahead of it.
#ifndef CLI_RELAY_TCP_BUFFERS_H
#define CLI_RELAY_TCP_BUFFERS_H

#include "cli/relay/tcp/connection.h"

void buffers_open(const struct settings *settings);

// For a new outer socket, whose size the program may have chosen through `source`.
void buffers_adopt(struct end *outer, int source);

// For a new outer socket that is about to connect.
void buffers_before_connect(struct end *outer);

// Gives the inner socket its first size, and connects it as link_complete does.
bool buffers_complete_link(struct end *inner);

// Follows the limit, and makes no system call once the buffer fits it. `is_held` says that the
// limit holds bytes back.
void buffers_fit(struct end *inner, bool is_held);

// After each turn of a download. Its window is fitted for as long as the limit holds it back.
void buffers_note_read(struct end *outer, uint64_t bytes, bool was_held);

// The program has set SO_RCVBUF.
void buffers_leave_to_program(struct end *outer);

// The program has chosen SO_SNDBUF or SO_RCVBUF, so that little is on its way and a failure shows
// soon. The link must not store much more.
void buffers_follow_program(struct connection *connection, int name);
void buffers_follow_earlier_choices(struct connection *connection);
void buffers_follow_listener(int listener, int program);

// Lets the inner socket take as much as a peer would before its first read, whatever the limit.
void buffers_widen(struct end *inner);

// Lets the inner socket take all that the program's socket still holds.
void buffers_make_room(struct end *inner);

// Whether the inner socket was too full to take bytes as they were written.
bool buffers_were_full(const struct end *inner);

#endif

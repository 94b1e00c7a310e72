// A socket's queue of received datagrams: what is in it, and what the program has taken out.
//
// A call may take other datagrams than the relay saw: more arrive for a batch, or another thread is
// quicker. The kernel keeps no byte count for a UDP socket, but each receive lowers SO_PEEK_OFF by
// what it took. So a huge offset serves as a counter. It hides the queue from MSG_PEEK, and is set
// only while it is needed.
#ifndef CLI_RELAY_UDP_INBOX_H
#define CLI_RELAY_UDP_INBOX_H

#include <stdbool.h>

#include "cli/relay/udp/batch.h"

// The first `most` datagrams. Returns 0, or the socket's pending error, which it has then taken.
int inbox_look(int socket, unsigned most, bool needs_peer, struct batch *batch);

// Returns the counter's reading, or 0 if the program has its own use for the offset.
int inbox_start_counting(int socket);

// The bytes that were taken since `*reading`, which it renews. That becomes 0 if the count has
// ended.
uint64_t inbox_count(int socket, int *reading);

void inbox_stop_counting(int socket);

#endif

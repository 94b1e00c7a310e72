// The datagrams that one call will move.
#ifndef CLI_RELAY_UDP_BATCH_H
#define CLI_RELAY_UDP_BATCH_H

#include <string.h>

#include "cli/sys/sockets.h"
#include "core/policy/endpoint.h"

// The kernel's limit on messages in a batch, and on parts of a message.
#define BATCH_MAX 1024

// Datagrams in a row with the same peer. The peer is all zeros where it is unknown or immaterial.
struct run {
    struct endpoint peer;
    uint64_t bytes;
    unsigned datagrams;
};

struct batch {
    uint64_t bytes;
    unsigned datagrams;
    unsigned count;
    struct run runs[BATCH_MAX];
};

static inline struct endpoint datagram_peer(const union address *address)
{
    struct endpoint peer = {0};
    union address destination = address_as_destination(address);
    endpoint_from_sockaddr(&peer, &destination.any, sizeof destination, TRANSPORT_UDP);
    return peer;
}

static inline void batch_clear(struct batch *batch)
{
    batch->bytes = 0;
    batch->datagrams = batch->count = 0;
}

static inline void batch_add(struct batch *batch, const struct endpoint *peer, uint64_t bytes)
{
    if (batch->count == 0 || memcmp(&batch->runs[batch->count - 1].peer, peer, sizeof *peer) != 0)
        batch->runs[batch->count++] = (struct run){.peer = *peer};
    batch->runs[batch->count - 1].bytes += bytes;
    batch->runs[batch->count - 1].datagrams++;
    batch->bytes += bytes;
    batch->datagrams++;
}

#endif

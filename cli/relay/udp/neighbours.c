#include "cli/relay/udp/neighbours.h"

#include <stdlib.h>

// Added to the rank of a socket that began by receiving.
#define SERVER_RANK (UINT64_C(1) << 63)

static struct neighbour {
    uint64_t rank; // of two sockets the lower is the client; 0 for one that has not sent
    bool is_on_every_address;
    struct in6_addr address;
} * by_port;
static uint64_t senders;

void neighbours_note_send(struct udp_socket *udp, int socket)
{
    union address own;
    if (udp->rank != 0 || !(by_port || (by_port = calloc(UINT16_MAX + 1, sizeof *by_port))))
        return;
    send(socket, "", 0, MSG_PROBE | MSG_DONTWAIT | MSG_NOSIGNAL);
    socket_local_address(socket, &own);
    udp->port = address_port(&own);
    udp->rank = ++senders + (udp->receiver != 0 ? SERVER_RANK : 0);
    by_port[udp->port] =
        (struct neighbour){udp->rank, address_is_wildcard(&own), address_mapped(&own).v6.sin6_addr};
}

void neighbours_forget(const struct udp_socket *udp)
{
    if (udp->rank != 0 && by_port[udp->port].rank == udp->rank)
        by_port[udp->port].rank = 0;
}

// A route to an address of this host starts from that same address.
static bool is_own(const uint8_t address[16])
{
    if (address_is_loopback(address))
        return true;
    union address peer = {.v6 = {.sin6_family = AF_INET6, .sin6_port = 1}};
    union address own;
    memcpy(&peer.v6.sin6_addr, address, sizeof peer.v6.sin6_addr);
    peer = address_unmapped(&peer);
    int fd = socket(peer.any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    bool is_routed =
        connect(fd, &peer.any, address_size(&peer)) == 0 && socket_local_address(fd, &own);
    close_and_clear(&fd);
    if (!is_routed)
        return false;
    own = address_mapped(&own);
    return memcmp(&own.v6.sin6_addr, address, sizeof own.v6.sin6_addr) == 0;
}

bool neighbour_is_client(const struct udp_socket *udp, const struct endpoint *peer)
{
    const struct neighbour *other = by_port ? &by_port[peer->port] : NULL;
    return other && other->rank != 0 && (udp->rank == 0 || other->rank <= udp->rank) &&
           (other->is_on_every_address
                ? is_own(peer->address)
                : memcmp(&other->address, peer->address, sizeof other->address) == 0);
}

struct path neighbours_path(const struct udp_socket *udp, const struct endpoint *peer)
{
    return neighbour_is_client(udp, peer) ? (struct path){0} : path_to(peer);
}

#include "cli/relay/udp/substitute.h"

#include "cli/relay/trap/options.h"
#include "cli/sys/credentials.h"

static int make_like(int socket)
{
    int like = process_make_socket_like(socket, SOCK_DGRAM);
    if (like >= 0)
        options_copy_for_datagrams(socket, like);
    return like;
}

struct likeness likeness_of(int socket)
{
    struct likeness likeness = {.model = make_like(socket), .inode = socket_inode(socket)};
    socket_local_address(socket, &likeness.local);
    return likeness;
}

static bool bind_to(int socket, const union address *address)
{
    return bind(socket, &address->any, address_size(address)) == 0;
}

bool likeness_port_is_taken(const struct likeness *likeness)
{
    int probe = process_make_socket_like(likeness->model, SOCK_DGRAM);
    bool is_taken = !bind_to(probe, &likeness->local);
    close_and_clear(&probe);
    return is_taken;
}

// Connected to another port of the peer, it takes nothing that is meant for the original.
static bool bind_beside(int substitute, int original, const union address *local, union address to)
{
    int reuses = socket_get(original, SOL_SOCKET, SO_REUSEADDR);
    socket_set(substitute, SOL_SOCKET, SO_REUSEPORT,
               socket_get(original, SOL_SOCKET, SO_REUSEPORT));
    socket_set(substitute, SOL_SOCKET, SO_REUSEADDR, 1);
    socket_set(original, SOL_SOCKET, SO_REUSEADDR, 1);
    bool is_bound = bind_to(substitute, local);
    socket_set(original, SOL_SOCKET, SO_REUSEADDR, reuses);
    address_set_port(&to, address_port(&to) == 1 ? 2 : 1);
    if (is_bound)
        (void)connect(substitute, &to.any, address_size(&to));
    return is_bound;
}

int substitute_open(const struct likeness *likeness, int original, const union address *to)
{
    union address local = likeness->local;
    int substitute = make_like(likeness->model);
    if (!(original >= 0 ? bind_beside(substitute, original, &local, *to)
                        : bind_to(substitute, &local))) {
        address_set_port(&local, 0);
        bind_to(substitute, &local);
    }
    return substitute;
}

#include "cli/relay/tcp/far_end.h"

#include <string.h>

// One side may be an IPv6 socket and the other not.
static bool is_same(const union address *one, const union address *other)
{
    if (one->v4.sin_port != other->v4.sin_port)
        return false;
    union address first = address_mapped(one);
    union address second = address_mapped(other);
    return memcmp(&first.v6.sin6_addr, &second.v6.sin6_addr, sizeof first.v6.sin6_addr) == 0;
}

// Its peer's address may still be the wildcard that the program gave, so only the port counts.
static bool leads_to(const struct connection *dialed, const struct connection *accepted)
{
    return is_same(&dialed->local, &accepted->peer) && !dialed->is_accepted &&
           !dialed->has_far_end && address_port(&dialed->peer) == address_port(&accepted->local);
}

// From the newest, which it usually is.
static bool claim_in(struct connection *list, const struct connection *accepted)
{
    for (struct connection *dialed = list ? list->prev : NULL; dialed;
         dialed = dialed == list ? NULL : dialed->prev) {
        if (leads_to(dialed, accepted)) {
            dialed->has_far_end = true;
            return true;
        }
    }
    return false;
}

// A client can be done before its server accepts.
bool far_end_claim(const struct connection *accepted)
{
    return claim_in(connections_live(), accepted) || claim_in(connections_closed(), accepted);
}

#include "cli/relay/tcp/accept_queue.h"

#include <stdlib.h>
#include <string.h>
#include <utlist.h>

#include "cli/relay/trap/nesting.h"

struct place {
    uint64_t listener_cookie;
    struct connection *connection; // or NULL, with only the bell left
    int bell;                      // or -1
    union address bell_address;    // IPv4 is not v4-mapped here
    struct place *prev, *next;
};

static void on_bell(struct io_handler *handler, uint32_t events);

static struct place *places;
static struct lookout bells = {.handler = {on_bell}};

static void give_up(struct place *place)
{
    if (place->connection)
        connection_close(place->connection, 0);
    close_and_clear(&place->bell);
    DL_DELETE(places, place);
    free(place);
}

static void on_bell(struct io_handler *handler, uint32_t events)
{
    uint64_t bell;
    struct place *place;
    (void)handler;
    (void)events;
    if (!lookout_next(&bells, &bell))
        return;
    DL_SEARCH_SCALAR(places, place, bell, (int)bell);
    if (place)
        give_up(place);
}

// At the address that the peer used. The bind proves that to be this host's own.
static void ring(struct place *place, const struct connection *connection)
{
    int outer = connection->end[OUTER].fd;
    union address door = address_unmapped(&connection->local);
    union address own = door;
    address_set_port(&own, 0);
    if (!socket_is_in_own_namespace(outer))
        return;
    int bell = socket(door.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    socket_set(bell, SOL_SOCKET, SO_BINDTOIFINDEX, socket_get(outer, SOL_SOCKET, SO_BINDTOIFINDEX));
    socket_reset_on_close(bell, true);
    if (bind(bell, &own.any, address_size(&own)) == 0)
        nesting_connect_directly(bell, &door);
    send(bell, "", 1, MSG_NOSIGNAL); // for a listener with TCP_DEFER_ACCEPT
    if (socket_tcp_state(bell) == TCP_CLOSE || !socket_local_address(bell, &place->bell_address) ||
        !lookout_set(&bells, bell, EPOLLRDHUP, (uint64_t)bell))
        close_and_clear(&bell);
    place->bell = bell;
}

static struct place *find(uint64_t listener_cookie, bool is_taken)
{
    struct place *place;
    DL_FOREACH (places, place) {
        if (place->listener_cookie == listener_cookie && (place->connection != NULL) == is_taken)
            break;
    }
    return place;
}

void accept_queue_add(struct connection *connection, uint64_t cookie, bool is_first)
{
    struct place *place = find(cookie, false);
    if (place) {
        DL_DELETE(places, place);
    } else if ((place = malloc(sizeof *place))) {
        *place = (struct place){.listener_cookie = cookie, .bell = -1};
        ring(place, connection);
    } else {
        connection_close(connection, 0);
        return;
    }
    place->connection = connection;
    if (is_first)
        DL_PREPEND(places, place);
    else
        DL_APPEND(places, place);
}

struct connection *accept_queue_take(uint64_t listener_cookie)
{
    struct place *place = find(listener_cookie, true);
    if (!place)
        return NULL;
    struct connection *connection = place->connection;
    place->connection = NULL;
    if (place->bell < 0)
        give_up(place);
    return connection;
}

bool accept_queue_answer_bell(const union address *peer, struct connection **announced)
{
    union address plain = address_unmapped(peer);
    struct place *place;
    DL_FOREACH (places, place) {
        if (place->bell >= 0 && memcmp(&plain, &place->bell_address, address_size(&plain)) == 0)
            break;
    }
    if (!place)
        return false;
    *announced = place->connection;
    place->connection = NULL;
    give_up(place);
    return true;
}

void accept_queue_close(void)
{
    while (places)
        give_up(places);
}

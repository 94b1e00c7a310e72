// What one UDP socket has paid, in each direction. The relay keeps no copy of the socket.
#ifndef CLI_RELAY_UDP_UDP_SOCKET_H
#define CLI_RELAY_UDP_UDP_SOCKET_H

#include "cli/relay/job/holder.h"
#include "cli/relay/job/process_list.h"
#include "cli/relay/trap/notification.h"
#include "cli/relay/udp/batch.h"
#include "core/base/hash.h"
#include "core/network/conditions.h"
#include "core/throttle/throttle.h"

struct side {
    struct flow flow;
    struct udp_socket *udp;
    uint64_t paid_bytes;    // and not yet moved; a call that a signal withdraws leaves them here
    uint64_t granted_bytes; // taken from those for the latest call
    uint64_t asker;         // the call for which the flow waits, if `has_asker`
    int asker_listener;
    bool has_asker;
    int64_t asked_ns; // when the latest call came
    const struct flow *key;
    UT_hash_handle hh;
};

// Of the datagrams that come in over a slow network.
struct losses {
    uint64_t datagrams; // that have had their throw
    unsigned judged;    // those of them that are still in the queue
    unsigned owed;      // lost, and not yet taken out
    int64_t crossed_ns; // when those that are judged have crossed a trace
};

struct delayed_sends;

struct udp_socket {
    uint64_t cookie;
    struct route *route;
    struct side side[DIRECTIONS];
    struct holder holder;
    struct attribution attribution;
    bool is_ipv6;
    bool asks_names;   // it has sent to a name server
    int unheard_error; // taken from the socket, for a call that was then withdrawn
    int error;         // the latest that was taken

    int reading;       // of the inbox's counter, or 0
    bool is_promised;  // a receive that was let go may yet take what is paid for
    bool may_linger;   // or wait in the kernel, for as long as it likes
    pid_t receiver;    // the thread that made it
    bool is_looked_at; // an arrival wakes its blocked calls

    // On a slow network.
    struct delayed_sends *sends; // NULL until it is needed
    struct losses losses;
    struct dice dice;
    bool has_dice;
    uint64_t rank; // see neighbours.c
    uint16_t port; // once it has a rank

    bool is_held; // a call is blocked for tokens, its turn or the quota
    bool is_due;
    int64_t checked_ns; // when it was last known to be open
    struct udp_socket *next_due;
    UT_hash_handle hh;
};

void udp_sockets_open(struct throttle *throttle);

struct udp_socket *udp_socket_find(uint64_t cookie);

// For the call's socket. NULL without memory.
struct udp_socket *udp_socket_new(const struct notification *notification);

// A call has come, or is served again.
void udp_socket_touch(struct udp_socket *udp, const struct notification *notification);

enum chance {
    CHANCE_LOSS_UP,
    CHANCE_LOSS_DOWN,
    CHANCE_DELAY,
};

struct dice udp_socket_dice(struct udp_socket *udp, enum chance chance);

// Whether it matters who sent a datagram, or is to get it.
bool udp_socket_needs_peer(const struct udp_socket *udp);

enum payment {
    PAYMENT_MADE,
    PAYMENT_PENDING, // the socket's blocked calls will be served again
    PAYMENT_REFUSED, // by the quota
};

// Pays for as much of the batch as `paid_bytes` does not cover yet.
enum payment side_pay(struct side *side, const struct notification *notification,
                      const struct batch *batch);

// Brings `paid_bytes` up to date with the inbox's counter. What is lacking becomes a debt.
void udp_socket_count_received(struct udp_socket *udp, int socket);

#endif

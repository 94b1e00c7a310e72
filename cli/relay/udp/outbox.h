// What a call is about to send, read from its arguments.
#ifndef CLI_RELAY_UDP_OUTBOX_H
#define CLI_RELAY_UDP_OUTBOX_H

#include "cli/relay/trap/notification.h"
#include "cli/relay/udp/batch.h"

#define CONTROL_MAX_BYTES 4096

// The batch ends before the first message that the kernel will refuse for its form or size. Returns
// 0, -ESRCH or CALL_IS_HIDDEN.
int outbox_read(struct notification *notification, bool is_ipv6, bool needs_peer,
                struct batch *batch);

// One message of a call, whole, and in the relay's own layout.
struct message {
    union address to; // the socket's peer, if the call names none
    size_t control_size;
    size_t size;
    _Alignas(8) char control[2 * CONTROL_MAX_BYTES]; // a 32-bit caller's may grow by a third
    char payload[UINT16_MAX];
};

// These two return as notification_read does.
int outbox_copy(struct notification *notification, bool is_ipv6, unsigned index,
                struct message *message);

// Tells sendmmsg's caller the sizes of the messages that were sent.
int outbox_note_sizes(struct notification *notification, const unsigned *sizes, unsigned count);

// Spells out in control messages the options that programs change between one datagram and the
// next, so that it leaves as it would now. The program's own control messages still win.
void message_pin_options(struct message *message, int socket);

// The size of the packets that the kernel will cut it into.
size_t message_segment_bytes(struct message *message, int socket);

#endif

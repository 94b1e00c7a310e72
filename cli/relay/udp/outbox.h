// What a call is about to send, read from its arguments.
#ifndef CLI_RELAY_UDP_OUTBOX_H
#define CLI_RELAY_UDP_OUTBOX_H

#include "cli/relay/notification.h"
#include "cli/relay/udp/batch.h"

// The batch ends before the first message that the kernel will refuse for its form or size. Returns
// 0, -ESRCH or CALL_IS_HIDDEN.
int outbox_read(struct notification *notification, bool is_ipv6, bool needs_peer,
                struct batch *batch);

#endif

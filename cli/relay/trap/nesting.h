// A relay inside a relay. The kernel allows a process one listening filter, so the inner relay
// registers with the outer one, which passes the calls of its descendants on to it. The inner
// relay's own connections go through the outer one, and so both limits hold.
#ifndef CLI_RELAY_TRAP_NESTING_H
#define CLI_RELAY_TRAP_NESTING_H

#include "cli/relay/trap/notification.h"

// In the inner relay.

// Returns the filter's descriptor, and in `calls` a pipe of struct seccomp_notif. On failure it
// returns -1, and errno is ENOTSOCK if there is no relay around this one.
int nesting_enter(int *calls);

// A connect that no outer relay takes over.
int nesting_connect_directly(int fd, const union address *address);

// In the outer relay.

bool nesting_is_registration(const struct notification *notification);
int nesting_register(struct notification *notification);

bool nesting_is_relay(pid_t thread);
bool nesting_is_direct_connect(const struct notification *notification);

// Whether the thread runs under an inner relay.
bool nesting_has_thread(pid_t thread);

// True if the call is an inner relay's to answer, and has been sent there.
bool nesting_pass_on(const struct seccomp_notif *raw);

#endif

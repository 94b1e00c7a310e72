// What a program is told by a name server, and by /etc/hosts.
#ifndef CORE_NETWORK_DNS_H
#define CORE_NETWORK_DNS_H

#include "core/policy/names.h"

#define DNS_PORT 53

// Each address in the answer goes with the name that was asked for, whatever aliases lie between.
// The message may hold anything.
void dns_read_answer(const uint8_t *message, size_t size, name_listener *listener);

void hosts_read(struct span file, name_listener *listener);

#endif

// One message on a Unix socket between our own processes, perhaps with a descriptor.
#ifndef CORE_OS_MESSAGE_H
#define CORE_OS_MESSAGE_H

#include <stdbool.h>
#include <stddef.h>

// As a fourth argument of sendmsg, it keeps the relay's filter from stopping that call. Nobody
// could answer one that is sent to the relay itself.
#define UNSTOPPED_MARK 0x62777501

// Waits for room. `fd` may be -1.
bool message_send(int socket, const void *data, size_t size, int fd);

// Waits for one of exactly that size. Its descriptor arrives as close-on-exec, or as -1.
bool message_receive(int socket, void *data, size_t size, int *fd);

#endif

// Writes the product's own words, in a way that can neither hang a program nor kill it.
#ifndef CORE_OS_OUTPUT_H
#define CORE_OS_OUTPUT_H

#include <stdbool.h>
#include <stddef.h>

// These two return 0 or a negative error number.
int output_write(int fd, const char *line, size_t length);
// In one write, so that the lines of several processes do not mix. No descriptor stays open.
int output_append(const char *path, const char *line, size_t length);

// Under inetd, a line on stderr would land in the client's data. True if the kernel will not say.
bool output_is_network_socket(int fd);

// Unless stderr is a network socket.
void output_to_stderr(const char *line, size_t length);

#endif

#ifndef CORE_OS_TCP_INFO_H
#define CORE_OS_TCP_INFO_H

#include <stddef.h>

#include "core/base/tcp_sample.h"

// One system call. False if `fd` is no TCP socket, or a sandbox forbids the question.
bool tcp_info_read(int fd, struct tcp_sample *sample);

// From the kernel's struct tcp_info, of any length.
struct tcp_sample tcp_info_parse(const void *bytes, size_t length);

#endif

// stdio reads and writes inside libc, where no hook sees it.
#ifndef SHIM_TRANSFER_STREAM_TABLE_H
#define SHIM_TRANSFER_STREAM_TABLE_H

#include <stdbool.h>
#include <sys/types.h>

// write() for stdio, which throws its buffer away on EAGAIN. It returns less than `size` only after
// an error, which is in errno.
ssize_t write_patiently(int fd, const char *buffer, ssize_t size);

// A limited socket may now be under a stream. From here on stdio goes through the limiter. Where
// that cannot be arranged, and the stream is `certain`, a warning says so. Async-signal-safe.
void streams_expect_socket(bool certain);

// Does what exit() is about to do, if a socket may be under a stream.
void streams_flush_at_exit(void);

#endif

// Reads a file or a pipe to its end. It allocates, so it is not for the shim.
#ifndef CORE_OS_WHOLE_FILE_H
#define CORE_OS_WHOLE_FILE_H

#include "core/base/text.h"

// The caller frees it. NULL if it cannot be read, or has more than `most` bytes.
char *whole_file_read(const char *path, size_t most, size_t *size, struct text *why);

#endif

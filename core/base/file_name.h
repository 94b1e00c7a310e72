// What a path says by its spelling.
#ifndef CORE_BASE_FILE_NAME_H
#define CORE_BASE_FILE_NAME_H

#include <string.h>

#include "core/base/span.h"
#include "core/base/text.h"

#define FD_DIRECTORY "/proc/self/fd/"

// Its last part. musl's basename may write into its argument.
static inline const char *file_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash != NULL ? slash + 1 : path;
}

// Takes the directory of a process's own descriptors off the start of a path, by either name.
static inline bool file_take_fd_directory(struct span *path)
{
    return span_take_prefix(path, FD_DIRECTORY) || span_take_prefix(path, "/dev/fd/");
}

static inline void text_add_fd_path(struct text *text, int fd)
{
    text_add(text, FD_DIRECTORY);
    text_add_number(text, (uint64_t)fd);
}

// For one such as /dev/stdout, which in each process is a descriptor of its own: that number as
// text. Otherwise NULL.
static inline const char *file_descriptor_named(const char *path)
{
    if (strcmp(path, "/dev/stdout") == 0 || strcmp(path, "/dev/stderr") == 0)
        return strcmp(path, "/dev/stdout") == 0 ? "1" : "2";
    struct span rest = span_of(path);
    return file_take_fd_directory(&rest) ? file_name(path) : NULL;
}

#endif

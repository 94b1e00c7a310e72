// What a path says by its spelling.
#ifndef CORE_BASE_FILE_NAME_H
#define CORE_BASE_FILE_NAME_H

#include <string.h>

// Its last part. musl's basename may write into its argument.
static inline const char *file_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash != NULL ? slash + 1 : path;
}

// For one such as /dev/stdout, which in each process is a descriptor of its own: that number as
// text. Otherwise NULL.
static inline const char *file_descriptor_named(const char *path)
{
    if (strcmp(path, "/dev/stdout") == 0 || strcmp(path, "/dev/stderr") == 0)
        return strcmp(path, "/dev/stdout") == 0 ? "1" : "2";
    return strncmp(path, "/dev/fd/", 8) == 0 || strncmp(path, "/proc/self/fd/", 14) == 0
               ? file_name(path)
               : NULL;
}

#endif

// The last part of a path. musl's basename may write into its argument.
#ifndef CORE_BASE_FILE_NAME_H
#define CORE_BASE_FILE_NAME_H

#include <string.h>

static inline const char *file_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash != NULL ? slash + 1 : path;
}

#endif

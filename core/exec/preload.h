// The shim's place in LD_PRELOAD and LD_LIBRARY_PATH.
#ifndef CORE_EXEC_PRELOAD_H
#define CORE_EXEC_PRELOAD_H

#include "core/base/span.h"
#include "core/base/text.h"

#define SHIM_NAME "libbwthrottle.so"
#define RESTART_NAME "libbwthrottle-restart.so"
// The full path of the shim that the launcher chose.
#define SHIM_PATH_VARIABLE "BWTHROTTLE__LIBRARY"

// The loader splits LD_PRELOAD at spaces and colons, and has no way to quote either.
struct preload {
    struct span entry;     // for LD_PRELOAD
    struct span directory; // for LD_LIBRARY_PATH, where a space keeps it out of `entry`; or empty
};

// Points into `path`. False if no variable can lead the loader there.
bool preload_from_path(struct preload *preload, const char *path);

// In all of these, `list` is a variable's value or NULL.

// How many entries are a shim, from whatever directory. `last` gets the last one, and may be NULL.
unsigned preload_count_shims(const char *list, struct span *last);
void preload_remove_shims(const char *list, struct text *rest);
bool preload_lists_directory(const char *list, struct span directory);

// The newcomer goes last, because a sanitizer's runtime insists on being first.
void preload_append(const char *list, struct span item, struct text *longer);

#endif

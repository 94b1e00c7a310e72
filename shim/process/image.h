// What the loader has put into this process.
#ifndef SHIM_PROCESS_IMAGE_H
#define SHIM_PROCESS_IMAGE_H

#include <stdbool.h>

#include "core/base/base.h"

struct image {
    bool is_go;
    bool has_liburing;
    bool has_own_calls;  // see own_calls.h
    const char *library; // the shim's absolute path, or NULL
};

// All zeros until image_examine.
extern HIDDEN struct image image;

// At load.
void image_examine(void);

#endif

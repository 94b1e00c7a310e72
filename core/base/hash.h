// uthash on the arena. Include this, never <uthash.h>.
//
// Running out of memory is not fatal: after HASH_ADD, an item whose hh.tbl is NULL was not added.
#ifndef CORE_BASE_HASH_H
#define CORE_BASE_HASH_H

#include "core/base/arena.h"

#define uthash_malloc(size) arena_map(size)
#define uthash_free(memory, size) arena_unmap(memory, size)
#define HASH_NONFATAL_OOM 1

#include <uthash.h>

#endif

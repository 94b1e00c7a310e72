// Changes one of libc's own words, which the loader may have made read-only.
#ifndef SHIM_SYS_PATCH_H
#define SHIM_SYS_PATCH_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/mman.h>

// `protection` is what the page has, if it is not writable. Two threads must not do this at once.
bool patch_word(uintptr_t *word, uintptr_t value, int protection);

#endif

// The dynamic symbols of a loaded object.
#ifndef SHIM_SYS_SYMBOLS_H
#define SHIM_SYS_SYMBOLS_H

#include <link.h>
#include <stdbool.h>

struct symbols {
    uintptr_t base;
    ElfW(Sym) * table;
    const char *names;
    size_t names_size;
    const ElfW(Half) * versions; // or NULL
    const uint32_t *hash;        // GNU style, or NULL
};

struct symbols symbols_of(const struct dl_phdr_info *object);

// The defined function after `previous`, which starts as NULL; with a `name`, the next of that
// name. Old versions are left out.
ElfW(Sym) *
    symbols_next(const struct symbols *symbols, const char *name, const ElfW(Sym) * previous);

#endif

#include "shim/sys/symbols.h"

#include <string.h>

#define OLD_VERSION 0x8000

// Some loaders relocate an entry, and some leave it an offset.
static void *address_in(const struct dl_phdr_info *object, const ElfW(Dyn) * entry)
{
    uintptr_t address = entry->d_un.d_ptr;
    return (void *)(address < object->dlpi_addr ? address + object->dlpi_addr : address);
}

static const ElfW(Dyn) * dynamic_section_of(const struct dl_phdr_info *object)
{
    for (int i = 0; i < object->dlpi_phnum; i++)
        if (object->dlpi_phdr[i].p_type == PT_DYNAMIC)
            return (const void *)(object->dlpi_addr + object->dlpi_phdr[i].p_vaddr);
    return NULL;
}

struct symbols symbols_of(const struct dl_phdr_info *object)
{
    struct symbols symbols = {.base = object->dlpi_addr};
    for (const ElfW(Dyn) *entry = dynamic_section_of(object); entry && entry->d_tag != DT_NULL;
         entry++) {
        if (entry->d_tag == DT_SYMTAB)
            symbols.table = address_in(object, entry);
        else if (entry->d_tag == DT_STRTAB)
            symbols.names = address_in(object, entry);
        else if (entry->d_tag == DT_STRSZ)
            symbols.names_size = entry->d_un.d_val;
        else if (entry->d_tag == DT_VERSYM)
            symbols.versions = address_in(object, entry);
        else if (entry->d_tag == DT_GNU_HASH)
            symbols.hash = address_in(object, entry);
    }
    return symbols;
}

static uint32_t hash_of(const char *name)
{
    uint32_t hash = 5381;
    for (; *name != '\0'; name++)
        hash = hash * 33 + (unsigned char)*name;
    return hash;
}

static bool is_current_function(const struct symbols *symbols, uint32_t index)
{
    const ElfW(Sym) *symbol = &symbols->table[index];
    return symbol->st_shndx != SHN_UNDEF && ELF32_ST_TYPE(symbol->st_info) == STT_FUNC &&
           !(symbols->versions && (symbols->versions[index] & OLD_VERSION));
}

// After its header come a Bloom filter, the first symbol of each bucket, and a word for each
// symbol, whose low bit ends a bucket. The symbols are in the order of their buckets.
ElfW(Sym) *
    symbols_next(const struct symbols *symbols, const char *name, const ElfW(Sym) * previous)
{
    if (!symbols->hash || symbols->hash[0] == 0)
        return NULL;
    uint32_t count = symbols->hash[0];
    const uint32_t *buckets = symbols->hash + 4 + symbols->hash[2] * (sizeof(ElfW(Addr)) / 4);
    const uint32_t *words = buckets + count - symbols->hash[1];
    uint32_t first = name ? hash_of(name) % count : 0;
    for (uint32_t bucket = first; bucket < (name ? first + 1 : count); bucket++) {
        for (uint32_t i = buckets[bucket]; i != 0; i = words[i] & 1 ? 0 : i + 1) {
            ElfW(Sym) *symbol = &symbols->table[i];
            if ((!previous || symbol > previous) && is_current_function(symbols, i) &&
                (!name || strcmp(symbols->names + symbol->st_name, name) == 0))
                return symbol;
        }
    }
    return NULL;
}

#include "shim/process/image.h"

#include <string.h>
#include <unistd.h>

#include "core/base/arena.h"
#include "core/exec/program.h"
#include "shim/process/own_calls.h"
#include "shim/sys/libc.h"
#include "shim/sys/sandbox.h"
#include "shim/sys/symbols.h"

// Searching a larger table would cost every big program page faults at start-up.
#define SYMBOL_NAMES_MAX (64 * 1024)

struct image image;

// A dynamically linked Go program that was built without its note still exports this for cgo.
static bool symbols_say_go(const struct dl_phdr_info *object)
{
    static const char name[] = "_cgo_topofstack";
    struct symbols symbols = symbols_of(object);
    return symbols.names != NULL && symbols.names_size <= SYMBOL_NAMES_MAX &&
           memmem(symbols.names, symbols.names_size, name, sizeof name) != NULL;
}

static bool is_loaded(const struct dl_phdr_info *object, const ElfW(Phdr) * part)
{
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *load = &object->dlpi_phdr[i];
        if (load->p_type == PT_LOAD && part->p_vaddr >= load->p_vaddr &&
            part->p_vaddr + part->p_filesz <= load->p_vaddr + load->p_filesz)
            return true;
    }
    return false;
}

static bool is_go(const struct dl_phdr_info *object)
{
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        const void *start = (const void *)(object->dlpi_addr + segment->p_vaddr);
        if (segment->p_type == PT_NOTE && is_loaded(object, segment) &&
            program_notes_say_go(start, segment->p_filesz))
            return true;
    }
    return symbols_say_go(object);
}

// The program may change its directory.
static const char *made_absolute(const char *path)
{
    char *buffer = path[0] != '/' && sandbox_allows(CALL_OPEN) ? arena_map(PATH_MAX) : NULL;
    if (buffer == NULL || getcwd(buffer, PATH_MAX) == NULL)
        return path[0] == '/' ? path : NULL;
    struct text text = {.data = buffer, .size = PATH_MAX, .length = strlen(buffer)};
    text_add(&text, "/");
    text_add(&text, path);
    return buffer;
}

static int look_at(struct dl_phdr_info *object, size_t size, void *objects)
{
    (void)size;
    if ((*(unsigned *)objects)++ == 0) {
        image.is_go = is_go(object);
        image.has_own_calls = !image.is_go && own_calls_are_in(object);
    } else if (object->dlpi_addr == (uintptr_t)&__ehdr_start) {
        image.library = made_absolute(object->dlpi_name);
    } else if (object->dlpi_name != NULL && strstr(object->dlpi_name, "/liburing") != NULL) {
        image.has_liburing = true;
    }
    return 0;
}

void image_examine(void)
{
    dl_iterate_phdr(look_at, &(unsigned){0});
}

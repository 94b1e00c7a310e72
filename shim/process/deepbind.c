#include "shim/process/deepbind.h"

#include <string.h>

#include "shim/state/lock.h"
#include "shim/state/process.h"
#include "shim/state/say.h"
#include "shim/sys/patch.h"
#include "shim/sys/real.h"
#include "shim/sys/symbols.h"

// Libraries that are loaded between the shim and libc.
#define BETWEEN_MAX 256

struct survey {
    struct symbols hooks;
    struct symbols *between;
    unsigned between_count;
    bool has_patched, has_failed;
};

// Before glibc 2.34, libpthread has its own read and write.
static bool is_libc(const struct dl_phdr_info *object)
{
    return strstr(object->dlpi_name, "/libc.so.") || strstr(object->dlpi_name, "/libpthread.so.");
}

// Such a library may ask for the next function of that name at any time, and must not get the hook
// that has just called it.
static bool is_defined_between(const struct survey *survey, const char *name)
{
    for (unsigned i = 0; i < survey->between_count; i++)
        if (symbols_next(&survey->between[i], name, NULL))
            return true;
    return false;
}

// The table is in the first segment, which may hold code too.
static int protection_of_table(const struct dl_phdr_info *object)
{
    const ElfW(Phdr) *segment = object->dlpi_phdr;
    while (segment->p_type != PT_LOAD)
        segment++;
    return PROT_READ | (segment->p_flags & PF_X ? PROT_EXEC : 0);
}

static void lead_to_hooks(struct survey *survey, const struct dl_phdr_info *object)
{
    struct symbols libc = symbols_of(object);
    const struct symbols *hooks = &survey->hooks;
    for (const ElfW(Sym) *hook = NULL; (hook = symbols_next(hooks, NULL, hook));) {
        const char *name = hooks->names + hook->st_name;
        for (ElfW(Sym) *real = NULL; (real = symbols_next(&libc, name, real));) {
            bool is_done =
                !is_defined_between(survey, name) &&
                patch_word((uintptr_t *)&real->st_value, hooks->base + hook->st_value - libc.base,
                           protection_of_table(object));
            survey->has_patched |= is_done;
            survey->has_failed |= !is_done;
        }
    }
}

static int look_at(struct dl_phdr_info *object, size_t size, void *context)
{
    (void)size;
    struct survey *survey = context;
    if (object->dlpi_addr == (uintptr_t)&__ehdr_start) {
        survey->hooks = symbols_of(object);
    } else if (survey->hooks.table && is_libc(object)) {
        process_lock();
        lead_to_hooks(survey, object);
        process_unlock();
    } else if (survey->hooks.table && !strstr(object->dlpi_name, "/ld-") &&
               survey->between_count < BETWEEN_MAX) {
        survey->between[survey->between_count++] = symbols_of(object);
    }
    return 0;
}

void deepbind_prepare(void)
{
    static _Atomic bool is_prepared;
    static _Atomic bool warned;
    process_start();
    if (is_prepared || !process_is_tracking())
        return;
    struct symbols between[BETWEEN_MAX];
    struct survey survey = {.between = between};
    real_find_all();
    dl_iterate_phdr(look_at, &survey);
    if (survey.has_failed || !survey.has_patched)
        say_unlimited(&warned, "a module loaded with RTLD_DEEPBIND",
                      "it cannot be led to every hook; use bwthrottle --engine relay");
    is_prepared = true;
}

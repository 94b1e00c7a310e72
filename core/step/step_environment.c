#include "core/step/step_environment.h"

#include "core/base/environment.h"
#include "core/exec/handover.h"
#include "core/exec/preload.h"
#include "core/membership/pool_ref.h"

#define PRELOAD "LD_PRELOAD"

bool step_inherits(enum setting_id id)
{
    return id == SETTING_LOG || id == SETTING_LOG_FILE || id == SETTING_STATE_DIR;
}

// POOL_REF_LEVELS if the entry is no pool reference.
static unsigned level_of(const char *entry)
{
    char name[POOL_REF_NAME_SIZE];
    unsigned level = 0;
    for (; level < POOL_REF_LEVELS; level++) {
        pool_ref_variable(SETTING_POOL, level, name);
        if (environment_value(entry, name) != NULL)
            break;
    }
    return level;
}

static bool is_ours(const char *entry)
{
    return strncmp(entry, SETTING_PREFIX, strlen(SETTING_PREFIX)) == 0;
}

static bool is_for_shim(const char *entry)
{
    for (enum setting_id id = 0; id < SETTING_COUNT; id++) {
        if (environment_value(entry, setting_table[id].variable) != NULL)
            return !step_inherits(id);
    }
    return environment_value(entry, DOOR_VARIABLE) != NULL || level_of(entry) == 0;
}

size_t step_entry_count(const struct step_environment *next)
{
    return word_count(next->envp) + 2; // LD_PRELOAD and NULL
}

size_t step_string_size(const struct step_environment *next)
{
    size_t size = sizeof PRELOAD "=:" + span_of(environment_get(next->envp, PRELOAD)).length +
                  span_of(next->restart_library).length;
    for (char *const *at = next->envp; *at != NULL; at++) {
        if (is_ours(*at) && level_of(*at) < POOL_REF_LEVELS)
            size += strlen(*at) + 2; // its flags may gain a digit
    }
    return size;
}

static char *mark_if_reference(char *entry, struct text *strings)
{
    struct pool_ref ref;
    size_t name_length = strcspn(entry, "=") + 1;
    if (level_of(entry) == POOL_REF_LEVELS || !pool_ref_parse(&ref, entry + name_length))
        return entry;
    ref.flags |= POOL_REF_RELAYED;
    text_add_bytes(strings, entry, name_length);
    pool_ref_spell(&ref, strings);
    char *marked = strings->data;
    *strings = text_after(strings);
    return marked;
}

// A static program passes the restart library on to those that it starts. It only saves calls from
// signals, so the job runs without it where it cannot be named or loaded.
static bool spell_preloads(const struct step_environment *next, struct text *list)
{
    struct preload restart;
    text_add(list, PRELOAD "=");
    size_t start = list->length;
    preload_remove_shims(environment_get(next->envp, PRELOAD), list);
    if (next->kind != PROGRAM_OTHER_ARCHITECTURE && next->kind != PROGRAM_OTHER_LIBC &&
        strstr(list->data, RESTART_NAME) == NULL && next->restart_library != NULL &&
        preload_from_path(&restart, next->restart_library) && restart.directory.length == 0) {
        text_add(list, list->length > start ? ":" : "");
        text_add(list, next->restart_library);
    }
    return list->length > start;
}

void step_environment_build(const struct step_environment *next, char **entries,
                            struct text strings)
{
    for (char *const *at = next->envp; *at != NULL; at++) {
        if (!is_ours(*at) && environment_value(*at, PRELOAD) == NULL)
            *entries++ = *at;
        else if (is_ours(*at) && !is_for_shim(*at))
            *entries++ = mark_if_reference(*at, &strings);
    }
    if (spell_preloads(next, &strings))
        *entries++ = strings.data;
    *entries = NULL;
}

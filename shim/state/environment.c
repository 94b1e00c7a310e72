#include "shim/state/environment.h"

#include <fcntl.h>
#include <limits.h>

#include "core/base/arena.h"
#include "core/base/environment.h"
#include "core/exec/preload.h"
#include "core/os/kernel.h"
#include "core/settings/setting_value.h"
#include "shim/state/pools.h"

#define PRELOAD "LD_PRELOAD"
#define LIBRARY_PATH "LD_LIBRARY_PATH"

static struct {
    char **variables; // every BWTHROTTLE_ one
    size_t count;
    struct span own_entry; // in LD_PRELOAD; empty if the shim came some other way
    bool under_launcher;   // a launcher's limit is in force, so nothing may get lost
    struct preload preload;
} kept;

static bool starts_with(const char *entry, const char *prefix)
{
    return strncmp(entry, prefix, strlen(prefix)) == 0;
}

static bool is_under_launcher(void)
{
    const struct memberships *memberships = process_memberships();
    for (unsigned i = 0; i < memberships->launchers; i++)
        if (memberships->entries[i].pool_state != NULL)
            return true;
    return false;
}

bool environment_remember(char *const *envp)
{
    struct span entry = span_of(NULL);
    preload_count_shims(environment_get(envp, PRELOAD), &entry);
    size_t size = entry.length;
    for (char *const *at = envp; *at != NULL; at++) {
        if (starts_with(*at, SETTING_PREFIX)) {
            kept.count++;
            size += strlen(*at) + 1;
        }
    }
    static char *usual_room[128]; // which spares a start a mapping and a page
    size += (kept.count + 1) * sizeof *kept.variables;
    kept.variables = size <= sizeof usual_room ? usual_room : arena_map(size);
    if (kept.variables == NULL)
        return false;
    char *end = (char *)(kept.variables + kept.count + 1);
    for (size_t i = 0; *envp != NULL; envp++) {
        if (starts_with(*envp, SETTING_PREFIX)) {
            kept.variables[i++] = end;
            end = stpcpy(end, *envp) + 1;
        }
    }
    kept.own_entry = (struct span){memcpy(end, entry.data, entry.length), entry.length};
    const char *path = environment_get(kept.variables, SHIM_PATH_VARIABLE);
    kept.under_launcher =
        is_under_launcher() && path != NULL && preload_from_path(&kept.preload, path);
    return true;
}

const char *environment_remembered(const char *name)
{
    return environment_get(kept.variables, name);
}

bool environment_is_exempt(char *const *envp)
{
    const char *typed = environment_get(envp, setting_table[SETTING_DISABLE].variable);
    bool is_on;
    return typed != NULL && parse_switch(span_of(typed), &is_on, TEXT_UNHEARD) && is_on;
}

static bool has_shim(char *const *envp)
{
    return preload_count_shims(environment_get(envp, PRELOAD), NULL) > 0;
}

static bool sets_a_limit(char *const *envp)
{
    for (enum setting_id id = 0; id < SETTING_COUNT; id++) {
        const char *value = environment_get(envp, setting_table[id].variable);
        if (setting_is(id, BRINGS_A_LIMIT) && value != NULL && *value != '\0')
            return true;
    }
    return false;
}

static bool has_pool_refs(char *const *envp)
{
    return pool_ref_find(envp, SETTING_POOL, 1) != NULL;
}

const char *environment_next_value(char *const *envp, const char *name)
{
    const char *value = environment_get(envp, name);
    return value == NULL && kept.under_launcher && !has_pool_refs(envp)
               ? environment_remembered(name)
               : value;
}

bool environment_hides_shim(char *const *envp)
{
    struct span entry = kept.under_launcher ? kept.preload.entry : span_of(NULL);
    if (preload_count_shims(environment_get(envp, PRELOAD), &entry) > 1 || entry.length == 0 ||
        entry.length >= PATH_MAX || entry.data[0] != '/' || span_count(entry, '$') > 0)
        return false;
    char path[entry.length + 1];
    *(char *)mempcpy(path, entry.data, entry.length) = '\0';
    // Not access(), which asks for the real user, or faccessat2, which old containers forbid.
    long fd = KERNEL(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    if (fd >= 0)
        kernel_close((int)fd);
    return fd == -ENOENT || fd == -EACCES;
}

bool environment_drops_limit(char *const *envp)
{
    return !kept.under_launcher && ((kept.own_entry.length > 0 && !has_shim(envp)) ||
                                    (!sets_a_limit(envp) && !has_pool_refs(envp)));
}

bool environment_has_only_this_shim(char *const *envp)
{
    struct span entry;
    unsigned count = preload_count_shims(environment_get(envp, PRELOAD), &entry);
    // The loader puts each architecture's own directory in place of $LIB.
    return count == 0 || (count == 1 && entry.length == kept.own_entry.length &&
                          memcmp(entry.data, kept.own_entry.data, entry.length) == 0 &&
                          span_count(entry, '$') == 0);
}

static bool lacks_directory(char *const *envp)
{
    return kept.under_launcher && kept.preload.directory.length > 0 &&
           !preload_lists_directory(environment_get(envp, LIBRARY_PATH), kept.preload.directory);
}

bool environment_needs_repair(char *const *envp)
{
    return kept.under_launcher &&
           (!has_shim(envp) || !has_pool_refs(envp) || lacks_directory(envp));
}

bool environment_has_changes(const struct next_environment *next)
{
    return next->without_shim || process_memberships()->count > 0;
}

size_t environment_entry_count(const struct next_environment *next)
{
    return word_count(next->envp) + kept.count + POOLS_MAX + 3; // the loader's two, and NULL
}

size_t environment_string_size(const struct next_environment *next)
{
    return sizeof PRELOAD "=:" + span_of(environment_get(next->envp, PRELOAD)).length +
           sizeof LIBRARY_PATH "=:" + span_of(environment_get(next->envp, LIBRARY_PATH)).length +
           kept.preload.entry.length + kept.preload.directory.length;
}

static bool is_assigned(const char *entry, char *const *entries, size_t count)
{
    size_t length = strcspn(entry, "=") + 1;
    for (size_t i = 0; i < count; i++)
        if (strncmp(entries[i], entry, length) == 0)
            return true;
    return false;
}

static bool is_pooled(const char *entry)
{
    for (enum setting_id id = 0; id < SETTING_COUNT; id++)
        if (setting_is(id, IS_POOLED) && environment_value(entry, setting_table[id].variable))
            return true;
    return false;
}

// A program that unsets one setting means it. One that clears everything knows nothing of them.
static bool comes_back(const char *entry, char *const *envp)
{
    if (starts_with(entry, POOL_REF_PREFIX))
        return true;
    return !has_pool_refs(envp) && !(is_pooled(entry) && sets_a_limit(envp));
}

bool environment_follows(const struct membership *membership, char *const *envp)
{
    if (membership->level > 0 && membership->level != OWN_POOL_LEVEL)
        return kept.under_launcher;
    const char *variable = setting_table[SETTING_POOL].variable;
    const char *name = environment_get(envp, variable);
    if (name == NULL)
        return kept.under_launcher && !has_pool_refs(envp) && !sets_a_limit(envp);
    return !environment_drops_limit(envp) &&
           strcmp(name, environment_get(kept.variables, variable)) == 0;
}

static char *start_entry(struct text *strings, const char *start)
{
    if (strings->length > 0)
        *strings = text_after(strings);
    text_add(strings, start);
    return strings->data;
}

// An inner launcher that has started a job in this very pool has written the reference itself.
static bool leads_to_new_job(const struct membership *membership, char *const *envp)
{
    struct pool_ref before;
    struct pool_ref now;
    return pool_ref_parse(&now, pool_ref_find(envp, SETTING_POOL, membership->level)) &&
           pool_ref_parse(&before,
                          pool_ref_find(kept.variables, SETTING_POOL, membership->level)) &&
           (now.job != before.job || now.print != before.print) &&
           strcmp(now.name, membership->ref.name) == 0;
}

// The entries that take the place of the program's own.
static size_t find_overrides(struct next_environment *next, char **overrides, struct text *strings)
{
    char *const *envp = next->envp;
    size_t count = 0;
    if (next->without_shim && has_shim(envp)) {
        overrides[count++] = start_entry(strings, PRELOAD "=");
        preload_remove_shims(environment_get(envp, PRELOAD), strings);
    } else if (!next->without_shim && kept.under_launcher && !has_shim(envp)) {
        overrides[count++] = start_entry(strings, PRELOAD "=");
        preload_append(environment_get(envp, PRELOAD), kept.preload.entry, strings);
    }
    if (lacks_directory(envp)) {
        overrides[count++] = start_entry(strings, LIBRARY_PATH "=");
        preload_append(environment_get(envp, LIBRARY_PATH), kept.preload.directory, strings);
    }
    const struct memberships *memberships = process_memberships();
    for (unsigned i = 0; i < memberships->count; i++) {
        if (environment_follows(&memberships->entries[i], envp) &&
            !leads_to_new_job(&memberships->entries[i], envp)) {
            membership_spell(&memberships->entries[i], next->refs[i]);
            overrides[count++] = next->refs[i];
        }
    }
    return count;
}

size_t environment_build(struct next_environment *next, char **entries, struct text strings)
{
    char *overrides[POOLS_MAX + 2];
    size_t override_count = find_overrides(next, overrides, &strings);
    size_t count = 0;
    for (char *const *at = next->envp; at != NULL && *at != NULL; at++)
        if (!is_assigned(*at, overrides, override_count))
            entries[count++] = *at;
    size_t given = count;
    for (size_t i = 0; i < override_count; i++)
        entries[count++] = overrides[i];
    for (size_t i = 0; kept.under_launcher && i < kept.count; i++)
        if (!is_assigned(kept.variables[i], entries, count) &&
            comes_back(kept.variables[i], next->envp))
            entries[count++] = kept.variables[i];
    entries[count] = NULL;
    return given;
}

#include "core/exec/preload.h"

#include <string.h>

static bool has_loader_token(const char *path)
{
    return strstr(path, "${") != NULL || strstr(path, "$ORIGIN") != NULL ||
           strstr(path, "$LIB") != NULL || strstr(path, "$PLATFORM") != NULL;
}

bool preload_from_path(struct preload *preload, const char *path)
{
    const char *slash = strrchr(path, '/');
    bool has_blank = slash != NULL && strpbrk(path, " \t\n") != NULL;
    *preload = (struct preload){span_of(has_blank ? slash + 1 : path),
                                span_head(span_of(path), has_blank ? (size_t)(slash - path) : 0)};
    return strpbrk(path, has_blank ? ":;" : ":") == NULL && !has_loader_token(path);
}

static bool is_shim(struct span entry)
{
    const char *slash = memrchr(entry.data, '/', entry.length);
    struct span name = slash != NULL ? span_after(entry, (size_t)(slash - entry.data) + 1) : entry;
    return span_take_prefix(&name, SHIM_NAME);
}

unsigned preload_count_shims(const char *list, struct span *last)
{
    unsigned count = 0;
    for (struct span entry, rest = span_of(list); rest.length > 0;) {
        span_split(rest, " :", &entry, &rest);
        count += is_shim(entry);
        if (is_shim(entry) && last != NULL)
            *last = entry;
    }
    return count;
}

void preload_remove_shims(const char *list, struct text *rest)
{
    size_t start = rest->length;
    for (struct span entry, unread = span_of(list); unread.length > 0;) {
        span_split(unread, " :", &entry, &unread);
        if (entry.length == 0 || is_shim(entry))
            continue;
        text_add(rest, rest->length > start ? ":" : "");
        text_add_bytes(rest, entry.data, entry.length);
    }
}

bool preload_lists_directory(const char *list, struct span directory)
{
    for (struct span entry, rest = span_of(list); rest.length > 0;) {
        span_split(rest, ":;", &entry, &rest);
        if (entry.length == directory.length &&
            memcmp(entry.data, directory.data, entry.length) == 0)
            return true;
    }
    return false;
}

void preload_append(const char *list, struct span item, struct text *longer)
{
    if (list != NULL && *list != '\0') {
        text_add(longer, list);
        text_add(longer, ":");
    }
    text_add_bytes(longer, item.data, item.length);
}

#include "core/os/settings_load.h"

#include <errno.h>
#include <time.h>
#include <unistd.h>

#include "core/os/home.h"
#include "core/os/zone_load.h"

static bool names_a_file(const struct raw_settings *raw)
{
    for (enum setting_id id = 0; id < SETTING_COUNT; id++)
        if ((raw->flag[id] != NULL || raw->variable[id] != NULL) && setting_is(id, IS_PATH))
            return true;
    return false;
}

static bool is_below_home(const char *typed)
{
    struct span path = span_clean(span_of(typed));
    return path_take_home(&path);
}

static bool needs_home(const struct raw_settings *raw)
{
    for (enum setting_id id = 0; id < SETTING_COUNT; id++)
        if (setting_is(id, IS_PATH) &&
            (is_below_home(raw->flag[id]) || is_below_home(raw->variable[id])))
            return true;
    return false;
}

// Not inlined, which would cost every start a page fault for each page of its buffers.
__attribute__((noinline)) static bool
parse_with_places(struct settings *settings, const struct raw_settings *raw, struct text *why)
{
    char buffer[SETTINGS_PATH_SIZE];
    char home[SETTINGS_PATH_SIZE];
    struct text home_text = text_in(home, sizeof home);
    struct raw_settings located = *raw;
    located.home = needs_home(raw) && home_find(&home_text, raw->home, geteuid()) ? home : NULL;
    // A path that stayed relative would start elsewhere in a helper.
    const char *directory = getcwd(buffer, sizeof buffer);
    return settings_parse(settings, &located,
                          directory == NULL && errno == ENOENT ? "/(deleted directory)" : directory,
                          why);
}

bool settings_load(struct settings *settings, const struct raw_settings *raw, struct text *why)
{
    if (!(names_a_file(raw) ? parse_with_places(settings, raw, why)
                            : settings_parse(settings, raw, NULL, why)))
        return false;
    if (settings->policy.schedule.count > 0)
        settings->zone_is_unknown = !zone_load(&settings->zone, raw->tz, raw->tzdir, time(NULL));
    return true;
}

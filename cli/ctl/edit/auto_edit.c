#include "cli/ctl/edit/auto_edit.h"

#include "cli/ctl/base/common.h"
#include "cli/ctl/edit/change.h"
#include "core/settings/auto_settings.h"
#include "core/throttle/main_rate.h"

bool auto_edit_parse(struct auto_edit *edit, const struct options *options, struct text *why)
{
    static const struct {
        enum option_id id;
        enum setting_id setting;
    } bounds[] = {{OPTION_AUTO_MIN, SETTING_AUTO_MIN},
                  {OPTION_AUTO_MAX, SETTING_AUTO_MAX},
                  {OPTION_AUTO_DELAY, SETTING_AUTO_DELAY}};
    for (size_t i = 0; i < COUNT_OF(bounds); i++) {
        const char *typed = option_to_parse(options, bounds[i].id, why);
        if (typed == NULL)
            continue;
        if (!auto_settings_parse(&edit->bounds, bounds[i].setting, span_of(typed), why))
            return false;
        hint_at_units(option_table[bounds[i].id].flag, typed);
        edit->given |= OPTION_BIT(bounds[i].id);
    }
    return true;
}

static struct auto_bounds edited(const struct auto_edit *edit, const struct view *view)
{
    struct auto_bounds bounds = main_rate_bounds(&view->pool->page->pool_state);
    if (edit->given & OPTION_BIT(OPTION_AUTO_MIN))
        bounds.least = edit->bounds.least;
    if (edit->given & OPTION_BIT(OPTION_AUTO_MAX))
        bounds.most = edit->bounds.most;
    if (edit->given & OPTION_BIT(OPTION_AUTO_DELAY))
        bounds.delay_ns = edit->bounds.delay_ns;
    return bounds;
}

bool auto_edit_check(const struct auto_edit *edit, const struct view *view, struct text *why)
{
    struct auto_bounds bounds = edited(edit, view);
    return edit->given == 0 || auto_settings_check(&bounds, why);
}

void auto_edit_apply(const struct auto_edit *edit, const struct view *view)
{
    struct auto_bounds bounds = edited(edit, view);
    if (edit->given != 0)
        main_rate_set_bounds(&view->pool->page->pool_state, &bounds);
}

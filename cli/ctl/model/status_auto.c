#include "cli/ctl/model/status_auto.h"

#include "cli/sys/clock.h"
#include "core/base/json.h"
#include "core/settings/auto_settings.h"
#include "core/throttle/main_rate.h"

bool view_is_auto(const struct view *view, enum direction direction)
{
    return main_rate_is_auto(&view->pool->page->pool_state, direction);
}

struct auto_status view_auto_status(const struct view *view, enum direction direction)
{
    return auto_rate_status(&view->pool->page->pool_state.auto_pair.way[direction], clock_now_ns());
}

struct label main_rate_label(const struct view *view, enum direction direction)
{
    return rate_label(view_is_auto(view, direction) ? RATE_AUTO : view->total[direction].rate);
}

struct label auto_label(const struct view *view)
{
    struct label label;
    struct text text = text_in(label.text, sizeof label.text);
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        if (!view_is_auto(view, direction))
            continue;
        text_add(&text, text.length > 0 ? ", " : "");
        text_add(&text, direction_names[direction]);
        text_add(&text, " ");
        auto_status_describe(view_auto_status(view, direction), &text);
    }
    if (text.length > 0) {
        text_add(&text, "; ");
        auto_bounds_describe(main_rate_bounds(&view->pool->page->pool_state), &text);
    }
    return label;
}

void auto_add_json(struct text *text, const struct view *view, enum direction direction)
{
    if (!view_is_auto(view, direction)) {
        json_null(text, "auto");
        return;
    }
    struct auto_status status = view_auto_status(view, direction);
    json_open(text, "auto", '{');
    json_number(text, "min", status.bounds.least);
    json_number_or_null(text, "max", status.bounds.most, status.bounds.most == RATE_MAX);
    json_number(text, "target_delay_us", status.bounds.delay_ns / 1000);
    json_number_or_null(text, "delay_us", status.delay_ns / 1000, !status.has_delay);
    json_close(text, '}');
}

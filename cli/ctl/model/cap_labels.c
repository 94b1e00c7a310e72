#include "cli/ctl/model/cap_labels.h"

#include "cli/sys/clock.h"

struct label local_time_label(int64_t utc_s)
{
    struct label label = {"?"};
    struct tm local;
    if (localtime_r(&(time_t){(time_t)utc_s}, &local) != NULL)
        strftime(label.text, sizeof label.text, "%Y-%m-%d %H:%M", &local);
    return label;
}

struct label cap_renewal_label(const struct cap_view *cap)
{
    int64_t utc_s = clock_wall_ns() / NS_PER_S;
    int64_t left_s = cap->record.renews_utc_s - utc_s;
    int64_t unit_s = left_s >= 2 * DAY_S ? DAY_S : left_s >= 2 * HOUR_S ? HOUR_S : 60;
    return formatted_label("%s, in %lld %s%s", local_time_label(cap->record.renews_utc_s).text,
                           (long long)((left_s + unit_s / 2) / unit_s),
                           unit_s == DAY_S    ? "days"
                           : unit_s == HOUR_S ? "hours"
                                              : "min",
                           utc_s < cap->record.since_utc_s ? "; the clock has gone back" : "");
}

struct label quota_limit_label(uint64_t limit, const struct cap_view *cap)
{
    struct label label;
    struct text text = text_in(label.text, sizeof label.text);
    if (limit == 0)
        text_add(&text, "off");
    else
        text_add_quota(&text, limit, cap->is_on ? cap->record.renewal.period : RENEWS_NEVER);
    return label;
}

struct label cap_reset_label(const struct cap_view *cap)
{
    struct label label;
    struct text text = text_in(label.text, sizeof label.text);
    if (cap->renews)
        renewal_spell(cap->record.renewal, &text);
    else
        text_add(&text, "none");
    return label;
}

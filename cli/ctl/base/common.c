#include "cli/ctl/base/common.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/sys/clock.h"
#include "core/settings/setting_value.h"

int complain(int status, const char *message)
{
    fprintf(stderr, "bwthrottlectl: %s\n", message);
    return status;
}

void hint_at_units(const struct options *options, int id)
{
    const char *typed = options->value[id];
    struct flag flag = flag_at(&option_table, id);
    if (strcmp(flag.hint, "RATE") != 0)
        return;
    if (rate_is_small_and_bare(span_of(typed)))
        fprintf(stderr, "bwthrottlectl: --%s %s is in bytes per second; add k for KiB\n", flag.name,
                name_label(typed).text);
    if (network_is_among_rates(span_of(typed)))
        complain(EXIT_SUCCESS, NETWORK_HINT);
}

bool read_settings(const struct options *options, unsigned topics, struct settings *settings,
                   struct text *why)
{
    for (enum setting_id id = 0; id < SETTING_COUNT; id++) {
        const char *typed = option_is_on(id, topics) ? option_to_parse(options, id, why) : NULL;
        if (typed == NULL)
            continue;
        if (!setting_parse_value(settings, id, span_of(typed), NULL, why))
            return false;
        settings->given[id] = true;
        hint_at_units(options, id);
    }
    *why = text_in(why->data, why->size);
    return true;
}

const struct shared_home *ctl_home(void)
{
    static struct shared_home home;
    if (home.now_ns == NULL)
        shared_home_find(&home, environ, clock_now_ns);
    return &home;
}

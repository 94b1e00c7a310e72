#include "cli/ctl/base/common.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/ctl/base/labels.h"
#include "cli/sys/clock.h"

int complain(int status, const char *message)
{
    fprintf(stderr, "bwthrottlectl: %s\n", message);
    return status;
}

void hint_at_units(const char *flag, const char *typed)
{
    if (rate_is_small_and_bare(span_of(typed)))
        fprintf(stderr, "bwthrottlectl: %s %s is in bytes per second; add k for KiB\n", flag,
                name_label(typed).text);
    if (network_is_among_rates(span_of(typed)))
        complain(EXIT_SUCCESS, NETWORK_HINT);
}

const struct shared_home *ctl_home(void)
{
    static struct shared_home home;
    if (home.now_ns == NULL)
        shared_home_find(&home, environ, clock_now_ns);
    return &home;
}

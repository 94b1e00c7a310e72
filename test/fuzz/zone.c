// The input as a TZ string, as a zone file, and as the copy of a zone in a damaged pool.
#include "core/policy/zone.h"
#include "core/base/base.h"

#include <string.h>

#define STEP_S INT64_C(1000000000)

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void ask(const struct zone *zone)
{
    for (int64_t utc_s = -STEP_S; utc_s < 9 * STEP_S; utc_s += STEP_S)
        zone_local_s(zone, utc_s);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span typed = {(const char *)data, size};
    struct zone zone = {0};
    zone_rule_parse(typed, &zone.rule);
    ask(&zone);
    zone_parse_file(&zone, typed, 0);
    ask(&zone);
    memcpy(&zone, data, min_u64(size, sizeof zone));
    ask(&zone);
    return 0;
}

// Every parser of a single value. What one accepts is in range, and a refusal has a reason.
#include "core/policy/values.h"
#include "core/base/log.h"

#include <assert.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static char reason[LOG_LINE_MAX];
static struct text why;

static bool accepted(bool result)
{
    assert(result == (why.length == 0) && !why.truncated);
    why = text_in(reason, sizeof reason);
    return result;
}

static void check_rates(struct span typed)
{
    uint64_t rate[DIRECTIONS];
    uint64_t again[DIRECTIONS];
    if (!accepted(parse_rate_pair(typed, RATE_PLAIN, rate, &why)))
        return;
    assert(rate[UP] <= RATE_MAX && rate[DOWN] <= RATE_MAX);
    char buffer[64];
    struct text spelled = text_in(buffer, sizeof buffer);
    spell_rate_pair(rate, &spelled);
    bool parsed = accepted(parse_rate_pair(span_of(buffer), UNIT_REQUIRED, again, &why));
    assert(parsed && memcmp(rate, again, sizeof rate) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span typed = {(const char *)data, size};
    uint64_t number;
    struct burst burst;
    struct endpoint endpoint;
    char name[POOL_NAME_MAX + 1];
    why = text_in(reason, sizeof reason);
    check_rates(typed);
    rate_is_small_and_bare(typed);
    accepted(parse_endpoint(typed, &endpoint, &why));
    if (accepted(parse_quota(typed, &number, &why)))
        assert(number <= QUOTA_MAX_BYTES && (number > 0 || value_is_off(typed)));
    if (accepted(parse_burst(typed, &burst, &why)))
        assert(burst.bytes <= BURST_MAX_BYTES && (burst.bytes == 0 || burst.duration_ns == 0));
    if (accepted(parse_duration(typed, &number, &why)))
        assert(number <= DURATION_MAX_NS);
    if (accepted(parse_count(typed, 500, &number, &why)))
        assert(number <= 500);
    if (accepted(parse_billionths(typed, 500, &number, &why)))
        assert(number <= 500 * BILLION);
    if (accepted(parse_pool_name(typed, name, &why)))
        assert(name[0] != '.' && strchr(name, '/') == NULL);
    return 0;
}

// The input as a cap's file, as its terms, and as the room of a damaged pool.
#include "core/cap/cap.h"

#include <stdlib.h>
#include <string.h>

#include "core/base/base.h"

#define NOW_S INT64_C(1800000000)

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

// Whatever is valid reads back the same, and has its renewal ahead of it.
static void use(struct cap_record record, const struct zone *zone)
{
    char buffer[STORED_TEXT_MAX];
    struct text text = text_in(buffer, sizeof buffer);
    struct cap_record copy;
    if (!cap_record_is_valid(&record))
        return;
    cap_record_spell(&record, &text);
    if (cap_record_parse(&copy, span_of(buffer)) != 0 || memcmp(&copy, &record, sizeof copy) != 0)
        abort();
    cap_record_renew(&record, zone, NOW_S);
    if (record.renews_utc_s <= NOW_S)
        abort();
    if (cap_record_renews(&record))
        cap_record_forecast(&record, NOW_S);
    cap_describe(&record, &text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct zone utc;
    static struct cap cap;
    struct span typed = {(const char *)data, size};
    struct cap_record record = {0};
    if (cap_record_parse(&record, typed) == 0)
        use(record, &utc);

    struct cap_terms terms = {.has_limit = true};
    struct span reset;
    span_split(typed, ";", &typed, &reset);
    parse_renewal(reset, &terms.reset, TEXT_UNHEARD);
    record = (struct cap_record){0};
    if (parse_renewing_quota(typed, &terms.limit, &terms.period, TEXT_UNHEARD) &&
        terms.period != RENEWS_NEVER) {
        cap_record_set_terms(&record, &terms, &utc, NOW_S);
        use(record, &utc);
    }

    memset(&cap, 0, sizeof cap);
    memcpy(&cap, data, min_u64(size, sizeof cap));
    record = (struct cap_record){0};
    cap_merge_into(&cap, &(struct quota){.spent = size}, &record, &cap.zone, NOW_S);
    use(record, &utc);
    return 0;
}

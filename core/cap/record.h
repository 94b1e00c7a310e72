// A cap is a quota that is stored, and renews. This is what is stored of one, and the text of its
// file, which docs/design/formats.md describes.
#ifndef CORE_CAP_RECORD_H
#define CORE_CAP_RECORD_H

#include "core/cap/stored_text.h"
#include "core/policy/renewal.h"
#include "core/policy/zone.h"

// Also part of the shared pool's stored layout. All zeros is a cap that was never set.
struct cap_record {
    _Alignas(8) int64_t limit; // 0 while it is switched off
    struct renewal renewal;    // RENEWS_NEVER for the quota of a kept pool
    int64_t is_pinned; // bwthrottlectl set gave the terms, so a job's own do not change them
    int64_t used;
    int64_t has_warned;
    int64_t since_utc_s; // when `used` was 0
    int64_t renews_utc_s;
    // The same moment as the clock read where it was worked out. The next renewal comes after it,
    // so that jobs in different time zones cannot renew a cap twice for one date.
    int64_t renews_local_s;
    struct quota_scope scope;
};

// What a job or bwthrottlectl asks of a cap. All zeros leaves it as it is.
struct cap_terms {
    bool has_limit, has_direction, has_device;
    uint64_t limit;
    enum renewal_period period; // RENEWS_NEVER leaves the period of a cap that is on
    struct renewal reset;       // unset, it stays, or is the default for a new period
    struct quota_scope scope;
};

static inline bool cap_record_renews(const struct cap_record *record)
{
    return record->renewal.period != RENEWS_NEVER;
}

// False for one that was never set, too. The rest needs a valid one unless it says otherwise.
bool cap_record_is_valid(const struct cap_record *record);

// Starts a new count if the time has come. A clock that has stepped back never does.
void cap_record_renew(struct cap_record *record, const struct zone *zone, int64_t utc_s);

// For one that was never set too. The count stays.
bool cap_record_has_terms(const struct cap_record *record, const struct cap_terms *terms);
void cap_record_set_terms(struct cap_record *record, const struct cap_terms *terms,
                          const struct zone *zone, int64_t utc_s);

// As the carrier has it: for the whole period, so far.
void cap_record_set_used(struct cap_record *record, uint64_t used, const struct zone *zone);

// From 90% on.
bool cap_is_nearly_spent(uint64_t used, uint64_t limit);

// Where the average pace of this period leads.
struct cap_forecast {
    uint64_t used;       // by the renewal, if nothing stopped it
    int64_t spent_utc_s; // 0 unless that is before the renewal and still to come
};

struct cap_forecast cap_record_forecast(const struct cap_record *record, int64_t utc_s);

void cap_record_spell(const struct cap_record *record, struct text *text);

// Returns 0, STORE_DAMAGED or STORE_TOO_NEW.
int cap_record_parse(struct cap_record *record, struct span file);

#endif

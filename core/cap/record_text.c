// The text of a cap's file.
#include "core/base/base.h"
#include "core/cap/record.h"

#define AT(member) offsetof(struct cap_record, member)

static const struct stored_field fields[] = {
    {"limit", AT(limit), 1, false},
    {"used", AT(used), 1, false},
    {"period", AT(renewal.period), 1, false},
    {"reset", AT(renewal.at), 1, false},
    {"since", AT(since_utc_s), 1, false},
    {"renews", AT(renews_utc_s), 1, false},
    {"renews-local", AT(renews_local_s), 1, false},
    {"pinned", AT(is_pinned), 1, false},
    {"warned", AT(has_warned), 1, false},
    {"direction", AT(scope.skipped), 2, false},
    {"device", AT(scope.device), 2, true},
};

#define FORMAT ((struct stored_format){"bwthrottle-cap", 2, fields, COUNT_OF(fields)})

void cap_record_spell(const struct cap_record *record, struct text *text)
{
    stored_text_spell(FORMAT, record, text);
}

int cap_record_parse(struct cap_record *record, struct span file)
{
    *record = (struct cap_record){0};
    int fault = stored_text_parse(FORMAT, record, file);
    return fault == 0 && !cap_record_is_valid(record) ? STORE_DAMAGED : fault;
}

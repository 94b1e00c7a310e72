#include "core/network/fault.h"

#include "core/base/base.h"
#include "core/policy/decimal.h"
#include "core/policy/unit.h"
#include "core/policy/values.h"

#define AMOUNT_BITS 56
#define AMOUNT_MAX ((UINT64_C(1) << AMOUNT_BITS) - 1)
#define KIND_SHIFT (AMOUNT_BITS + 1)

enum takes {
    TAKES_NOTHING = 1,
    TAKES_TIME = 2,
    TAKES_SIZE = 4,
};

static const struct {
    char name[12];
    uint8_t takes;
    char usage[64];
} kinds[FAULT_KINDS] = {
    {"none", TAKES_NOTHING, "nothing may follow none"},
    {"refuse", TAKES_NOTHING, "nothing may follow refuse"},
    {"reset", TAKES_NOTHING | TAKES_TIME | TAKES_SIZE, "write reset, reset:2s or reset:64k"},
    {"close", TAKES_TIME | TAKES_SIZE, "say when, as in close:2s or close:64k"},
    {"stall", TAKES_NOTHING | TAKES_TIME | TAKES_SIZE, "write stall, stall:2s or stall:64k"},
    {"slice", TAKES_SIZE, "a size of at least 1 byte is expected, as in slice:10"},
    {"slow-close", TAKES_TIME, "a time is expected, as in slow-close:2s"},
};

// As for a burst, a bare number is bytes, and "m" is mebibytes.
static bool parse_amount(struct fault *fault, struct span typed, struct text *why)
{
    struct decimal number;
    struct span unit = typed;
    bool takes_size = kinds[fault->kind].takes & TAKES_SIZE;
    if (decimal_take(&unit, &number) != DECIMAL_OK)
        return text_refuse(why, kinds[fault->kind].usage);
    unit = span_trim(unit);
    fault->counts_bytes = unit_of_time(unit) == 0 || (takes_size && span_is(unit, "m"));
    if (!(kinds[fault->kind].takes & (fault->counts_bytes ? TAKES_SIZE : TAKES_TIME)))
        return text_refuse(why, kinds[fault->kind].usage);
    if (!fault->counts_bytes)
        return parse_duration(typed, &fault->amount, why);
    if (decimal_is_zero(&number))
        return fault->kind != FAULT_SLICE || text_refuse(why, kinds[FAULT_SLICE].usage);
    return parse_quota(typed, &fault->amount, why) &&
           (fault->amount <= AMOUNT_MAX || text_refuse(why, "that size is too large"));
}

bool fault_parse(struct fault *fault, struct span typed, struct text *why)
{
    struct span name;
    struct span amount;
    bool has_amount = span_split(span_clean(typed), ":", &name, &amount);
    *fault = (struct fault){0};
    name = span_is(name, "off") ? span_of("none") : span_trim(name);
    for (enum fault_kind kind = 0; kind < FAULT_KINDS; kind++) {
        if (!span_is(name, kinds[kind].name))
            continue;
        fault->kind = kind;
        return has_amount
                   ? parse_amount(fault, span_trim(amount), why)
                   : kinds[kind].takes & TAKES_NOTHING || text_refuse(why, kinds[kind].usage);
    }
    return text_refuse(why, "no such fault; write refuse, reset[:WHEN], close:WHEN, stall[:WHEN], "
                            "slice:SIZE, slow-close:TIME or none");
}

void fault_describe(struct fault fault, struct text *text)
{
    text_add(text, kinds[fault.kind].name);
    if (fault.amount == 0 && kinds[fault.kind].takes & TAKES_NOTHING)
        return;
    text_add(text, ":");
    if (fault.counts_bytes)
        text_add_number(text, fault.amount);
    else
        text_add_billionths(text, fault.amount);
    text_add(text, fault.counts_bytes ? "B" : "s");
}

uint64_t fault_pack(struct fault fault)
{
    return (uint64_t)fault.kind << KIND_SHIFT | (uint64_t)fault.counts_bytes << AMOUNT_BITS |
           fault.amount;
}

struct fault fault_unpack(uint64_t word)
{
    struct fault fault = {word >> KIND_SHIFT, word >> AMOUNT_BITS & 1, word & AMOUNT_MAX};
    bool is_sound = fault.kind < FAULT_KINDS && (fault.kind != FAULT_SLICE || fault.amount > 0);
    return is_sound ? fault : (struct fault){0};
}

static bool cuts(struct fault fault)
{
    return fault.kind == FAULT_RESET || fault.kind == FAULT_CLOSE || fault.kind == FAULT_STALL;
}

uint64_t fault_room(struct fault fault, struct fault_progress progress, int64_t now_ns)
{
    if (cuts(fault) && fault.counts_bytes)
        return fault.amount - min_u64(progress.bytes, fault.amount);
    return now_ns >= fault_due_ns(fault, progress) ? 0 : UINT64_MAX;
}

int64_t fault_due_ns(struct fault fault, struct fault_progress progress)
{
    return cuts(fault) && !fault.counts_bytes ? progress.opened_ns + (int64_t)fault.amount
                                              : NEVER_NS;
}

#include "core/network/treatment.h"

#include <string.h>

#include "core/base/base.h"
#include "core/policy/values.h"

#define SEPARATE "rules are separated by \";\" or new lines; try lan=10M;:443=1M"

const char term_names[TERM_COUNT][12] = {"network", "rate", "up",    "down",       "latency",
                                         "jitter",  "loss", "fault", "fault-share"};

// A preset names both rates and the latency. "off" frees a peer of the job's whole network.
static bool parse_preset(struct treatment *treatment, struct span typed, struct text *why)
{
    treatment->named |= NAMES_RATES | NAMES(TERM_LATENCY);
    if (!network_names_preset(typed))
        treatment->named |= NAMES(TERM_JITTER) | NAMES(TERM_LOSS) | NAMES(TERM_FAULT);
    return network_parse_preset(&treatment->network, treatment->rate, typed, why);
}

bool treatment_parse_term(struct treatment *treatment, enum term term, struct span typed,
                          struct text *why)
{
    struct network *network = &treatment->network;
    treatment->named |= term == TERM_RATE ? NAMES_RATES : NAMES(term);
    switch (term) {
    case TERM_NETWORK:
        return parse_preset(treatment, typed, why);
    case TERM_RATE:
        return parse_rate_pair(typed, RATE_PLAIN, treatment->rate, why);
    case TERM_UP:
    case TERM_DOWN:
        return parse_rate(typed, RATE_PLAIN, &treatment->rate[term - TERM_UP], why);
    case TERM_LATENCY:
        return network_parse_latency(network, typed, why);
    case TERM_JITTER:
        return network_parse_jitter(network, typed, why);
    case TERM_LOSS:
        return network_parse_loss(network, typed, why);
    case TERM_FAULT:
        return network_parse_fault(network, typed, why);
    default:
        return network_parse_fault_share(network, typed, why);
    }
}

// Takes the name off the end of what stands before an "=". Empty if no word stands apart there.
static struct span take_name(struct span *before)
{
    struct span whole = span_trim(*before);
    size_t start = whole.length;
    while (start > 0 && (ascii_is_letter(whole.data[start - 1]) || whole.data[start - 1] == '-' ||
                         whole.data[start - 1] == '_'))
        start--;
    struct span rest = span_trim(span_head(whole, start));
    if (start == whole.length || rest.length == start || rest.length == 0)
        return (struct span){0};
    span_take_suffix(&rest, ",");
    *before = rest;
    return span_after(whole, start);
}

static enum term find_term(struct span name)
{
    span_take_prefix(&name, "--");
    enum term term = 0;
    while (term < TERM_COUNT && !span_is(name, term_names[term]))
        term++;
    return span_is(name, "fault_share") ? TERM_FAULT_SHARE : term;
}

static bool refuse_name(struct span name, struct text *why)
{
    text_add_quoted(why, name.data, name.length);
    text_add(why, " is none of ");
    for (enum term term = 0; term < TERM_COUNT; term++) {
        text_add(why, term == 0 ? "" : term + 1 < TERM_COUNT ? ", " : " and ");
        text_add(why, term_names[term]);
    }
    return text_refuse(why, "; rules are separated by \";\" or new lines");
}

bool treatment_parse_rule(struct treatment *treatment, struct span entry, struct span *match,
                          struct text *why)
{
    struct span values[TERM_COUNT] = {0};
    struct span rest;
    *treatment = (struct treatment){0};
    if (!span_split(entry, "=", match, &rest))
        return text_refuse(why, "a rule is MATCH=RATE or MATCH NAME=VALUE; try 10.0.0.0/8=2M or "
                                ":5432 latency=5ms");
    struct span name = take_name(match);
    for (bool has_more = true; has_more;) {
        enum term term = name.length > 0 ? find_term(name) : TERM_RATE;
        if (term == TERM_COUNT)
            return refuse_name(name, why);
        if (values[term].data != NULL) {
            text_add(why, term_names[term]);
            return text_refuse(why, " is given twice; " SEPARATE);
        }
        has_more = span_split(rest, "=", &values[term], &rest);
        if (has_more && (name = take_name(&values[term])).length == 0)
            return text_refuse(why, SEPARATE);
    }
    for (enum term term = 0; term < TERM_COUNT; term++)
        if (values[term].data != NULL && !treatment_parse_term(treatment, term, values[term], why))
            return false;
    return true;
}

void treatment_lay_over(const struct treatment *treatment, struct network *network)
{
    const struct network *own = &treatment->network;
    struct conditions *conditions = &network->conditions;
    network->is_set |= own->is_set;
    if (treatment->named & NAMES(TERM_NETWORK))
        network->preset = own->preset;
    if (treatment->named & NAMES(TERM_LATENCY)) {
        conditions->latency_ns = own->conditions.latency_ns;
        conditions->lean_ns = own->conditions.lean_ns;
    }
    if (treatment->named & NAMES(TERM_JITTER))
        conditions->jitter_ns = own->conditions.jitter_ns;
    if (treatment->named & NAMES(TERM_LOSS))
        memcpy(conditions->loss_billionths, own->conditions.loss_billionths,
               sizeof conditions->loss_billionths);
    if (treatment->named & NAMES(TERM_FAULT))
        network->fault = own->fault;
    if (treatment->named & NAMES(TERM_FAULT_SHARE))
        network->spared_billionths = own->spared_billionths;
}

void treatment_describe(const struct treatment *treatment, struct text *text)
{
    const struct network *network = &treatment->network;
    const char *gap = "";
    for (enum term term = 0; term < TERM_COUNT; term++) {
        if (!(treatment->named & ~(NAMES_RATES | NAMES(TERM_RATE)) & NAMES(term)))
            continue;
        text_add(text, gap);
        text_add(text, term_names[term]);
        text_add(text, "=");
        gap = " ";
        if (term == TERM_NETWORK)
            text_add(text, network->preset != 0 ? presets[network->preset - 1].name : "off");
        else if (term == TERM_LATENCY)
            latency_describe(&network->conditions, text);
        else if (term == TERM_JITTER)
            text_add_duration(text, (uint64_t)network->conditions.jitter_ns);
        else if (term == TERM_LOSS)
            loss_describe(&network->conditions, text);
        else if (term == TERM_FAULT)
            fault_describe(network->fault, text);
        else
            share_describe(LOSS_TOTAL - network->spared_billionths, text);
    }
}

#include "core/throttle/rule_book.h"

_Static_assert(sizeof(struct live_rule) == 384 && sizeof(struct live_rules) == 18864,
               "the shared pool's layout depends on it");

size_t book_slots_used(struct rule_book book)
{
    return pool_has(book.pool_state, FEATURE_RULES)
               ? min_u64(atomic_load(&book.pool_state->live_rules.slots_used), LIVE_RULES_MAX)
               : 0;
}

size_t book_size(struct rule_book book)
{
    return book.policy->rules.count + book_slots_used(book);
}

struct match book_slot_match(const struct live_rule *slot)
{
    struct match match = slot->match;
    match_make_sound(&match);
    return match;
}

static bool slot_is(const struct live_rule *slot, uint32_t state)
{
    return (atomic_load(&slot->state) & state) != 0;
}

static _Atomic uint32_t *mark_of(struct rule_book book, const char *pattern, uint32_t *bit)
{
    uint32_t hash = span_hash(span_of(pattern));
    *bit = UINT32_C(1) << hash % 32;
    return &book.pool_state->live_rules.name_marks[hash / 32 % NAME_MARK_WORDS];
}

bool book_name_has_matched(struct rule_book book, const char *pattern)
{
    uint32_t bit;
    uint32_t marks = LOAD_RELAXED(mark_of(book, pattern, &bit));
    return (marks & bit) != 0;
}

static void mark(struct rule_book book, const struct match *match)
{
    uint32_t bit;
    if (match->kind != MATCH_NAME || book_name_has_matched(book, match->name))
        return;
    _Atomic uint32_t *marks = mark_of(book, match->name, &bit);
    atomic_fetch_or(marks, bit);
}

static bool accepts(struct rule_book book, const struct match *match, const struct endpoint *peer)
{
    if (!match_accepts(match, peer))
        return false;
    mark(book, match);
    return true;
}

static bool slot_accepts(struct rule_book book, const struct live_rule *slot,
                         const struct endpoint *peer)
{
    struct match match = book_slot_match(slot);
    return accepts(book, &match, peer);
}

// NULL for a rule that is as its text has it.
static struct live_rule *slot_of(struct rule_book book, size_t number)
{
    struct live_rule *slots = book.pool_state->live_rules.slots;
    if (number >= book.policy->rules.count)
        return &slots[number - book.policy->rules.count];
    for (size_t i = book_slots_used(book); i > 0; i--)
        if (LOAD_RELAXED(&slots[i - 1].replaces) == number + 1 &&
            slot_is(&slots[i - 1], LIVE_IS_RULE | LIVE_WAS_UNSET))
            return &slots[i - 1];
    return NULL;
}

static int look_up_new(struct rule_book book, const struct endpoint *peer)
{
    const struct live_rule *slots = book.pool_state->live_rules.slots;
    const struct live_rule *latest = NULL;
    for (const struct live_rule *slot = slots + book_slots_used(book); slot-- > slots;)
        if (slot_is(slot, LIVE_IS_RULE) && LOAD_RELAXED(&slot->replaces) == 0 &&
            (!latest || LOAD_RELAXED(&slot->order) > LOAD_RELAXED(&latest->order)) &&
            slot_accepts(book, slot, peer))
            latest = slot;
    return latest ? (int)book.policy->rules.count + (int)(latest - slots) : POLICY_NO_RULE;
}

int book_look_up(struct rule_book book, const struct endpoint *peer)
{
    const struct rules *rules = &book.policy->rules;
    const struct match *reason;
    bool is_exempt = exceptions_free(&book.policy->except, peer, &reason);
    if (reason)
        mark(book, reason);
    if (is_exempt)
        return POLICY_EXEMPT;
    int number = look_up_new(book, peer);
    for (size_t i = 0; number == POLICY_NO_RULE && i < rules->count; i++) {
        if (!accepts(book, &rules->entries[i].match, peer))
            continue;
        const struct live_rule *slot = slot_of(book, i);
        if (!slot || slot_is(slot, LIVE_IS_RULE))
            number = (int)i;
    }
    return number;
}

struct rate_source *book_sources(struct rule_book book, size_t number)
{
    return number < book.policy->rules.count ? book.pool_state->rules[number]
                                             : slot_of(book, number)->sources;
}

struct rule_tally *book_tally(struct rule_book book, int number)
{
    struct live_rules *live = &book.pool_state->live_rules;
    if (number < 0)
        return &live->rest;
    if ((size_t)number >= book.policy->rules.count)
        return &slot_of(book, (size_t)number)->tally;
    return number < TALLIED_RULES_MAX ? &live->tallies[number] : NULL;
}

bool book_gives_rate(struct rule_book book, int number, enum direction direction)
{
    if (number < 0)
        return false;
    const struct live_rule *slot = slot_of(book, (size_t)number);
    return (slot ? LOAD_RELAXED(&slot->named)
                 : book.policy->rules.entries[number].treatment.named) &
           NAMES_RATE(direction);
}

// Without its rates.
static struct treatment treatment_of(struct rule_book book, size_t number)
{
    const struct live_rule *slot = slot_of(book, number);
    return slot ? (struct treatment){.named = LOAD_RELAXED(&slot->named),
                                     .network = network_state_read(&slot->network)}
                : book.policy->rules.entries[number].treatment;
}

enum rule_standing book_read(struct rule_book book, size_t number, struct rule *rule)
{
    const struct live_rule *slot = slot_of(book, number);
    bool is_new = number >= book.policy->rules.count;
    if (is_new &&
        (LOAD_RELAXED(&slot->replaces) != 0 || !slot_is(slot, LIVE_IS_RULE | LIVE_WAS_UNSET)))
        return RULE_ABSENT;
    rule->match = is_new ? book_slot_match(slot) : book.policy->rules.entries[number].match;
    rule->treatment = treatment_of(book, number);
    for (int direction = UP; direction < DIRECTIONS; direction++)
        rule->treatment.rate[direction] = LOAD_RELAXED(&book_sources(book, number)[direction].rate);
    return !slot || slot_is(slot, LIVE_IS_RULE) ? RULE_IN_FORCE : RULE_UNSET;
}

struct network book_network(struct rule_book book, int number)
{
    struct network network = network_state_read(&book.pool_state->network);
    if (number >= 0) {
        struct treatment treatment = treatment_of(book, (size_t)number);
        treatment_lay_over(&treatment, &network);
    }
    return network;
}

bool book_is_offline(struct rule_book book, const struct endpoint *peer)
{
    const struct live_rule *slots = book.pool_state->live_rules.slots;
    for (size_t i = book_slots_used(book); i > 0; i--)
        if (slot_is(&slots[i - 1], LIVE_IS_OFFLINE) && slot_accepts(book, &slots[i - 1], peer))
            return true;
    return false;
}

int64_t book_reset_ns(struct rule_book book, const struct endpoint *peer)
{
    const struct live_rule *slots = book.pool_state->live_rules.slots;
    int64_t latest_ns = 0;
    for (size_t i = book_slots_used(book); i > 0; i--) {
        int64_t reset_ns = atomic_load(&slots[i - 1].reset_ns);
        if (reset_ns > latest_ns && slot_accepts(book, &slots[i - 1], peer))
            latest_ns = reset_ns;
    }
    return latest_ns;
}

bool book_read_outage(struct rule_book book, size_t slot, struct match *match)
{
    if (slot >= book_slots_used(book) ||
        !slot_is(&book.pool_state->live_rules.slots[slot], LIVE_IS_OFFLINE))
        return false;
    *match = book_slot_match(&book.pool_state->live_rules.slots[slot]);
    return true;
}

bool book_find_name(struct rule_book book, bool (*visit)(const char *pattern, const void *context),
                    const void *context)
{
    if (policy_find_name(book.policy, visit, context))
        return true;
    for (size_t i = 0; i < book_slots_used(book); i++) {
        struct match match = book_slot_match(&book.pool_state->live_rules.slots[i]);
        if (match.kind == MATCH_NAME && (visit == NULL || visit(match.name, context)))
            return true;
    }
    return false;
}

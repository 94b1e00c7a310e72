// A slot stays with its match for as long as there are others, so that a summary still finds what a
// rule met after it was unset. Editors take no lock: of two at once, each word is one's or the
// other's.
#include "core/throttle/rule_book.h"

// By then every relay has acted on a reset.
#define RESET_KEPT_NS (2 * NS_PER_S)

static struct live_rule *find_slot(struct rule_book book, const struct match *match)
{
    for (size_t i = 0; i < book_slots_used(book); i++) {
        struct live_rule *slot = &book.pool_state->live_rules.slots[i];
        struct match its = book_slot_match(slot);
        if (atomic_load(&slot->state) & LIVE_HAS_MATCH && match_equals(&its, match))
            return slot;
    }
    return NULL;
}

static uint32_t position_in_text(const struct rules *rules, const struct match *match)
{
    for (size_t i = 0; i < rules->count; i++)
        if (match_equals(&rules->entries[i].match, match))
            return (uint32_t)i + 1;
    return 0;
}

static bool is_spare(const struct live_rule *slot, uint32_t state, int64_t now_ns)
{
    bool hides_rule = state & LIVE_WAS_UNSET && LOAD_RELAXED(&slot->replaces) != 0;
    int64_t reset_ns = LOAD_RELAXED(&slot->reset_ns);
    return state != LIVE_IS_CLAIMED && !(state & (LIVE_IS_RULE | LIVE_IS_OFFLINE)) && !hides_rule &&
           (reset_ns == 0 || reset_ns < now_ns - RESET_KEPT_NS);
}

// One that was never used, or else the spare one that was used longest ago.
static struct live_rule *claim(struct live_rules *live, int64_t now_ns)
{
    for (;;) {
        struct live_rule *best = NULL;
        uint32_t best_state = 0;
        for (struct live_rule *slot = live->slots; slot < live->slots + LIVE_RULES_MAX; slot++) {
            uint32_t state = atomic_load(&slot->state);
            if (is_spare(slot, state, now_ns) &&
                (!best || LOAD_RELAXED(&slot->order) < LOAD_RELAXED(&best->order))) {
                best = slot;
                best_state = state;
            }
        }
        if (!best || atomic_compare_exchange_strong(&best->state, &best_state, LIVE_IS_CLAIMED))
            return best;
    }
}

static void make_latest(struct rule_book book, struct live_rule *slot)
{
    STORE_RELAXED(&slot->order, atomic_fetch_add(&book.pool_state->live_rules.news, 1) + 1);
}

// The pool's total keeps the bytes of the slot's earlier rule.
static void start_sources(struct rule_book book, struct live_rule *slot, int64_t now_ns)
{
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        struct rate_source *source = &slot->sources[direction];
        struct rate_source *main = &book.pool_state->main[direction];
        atomic_fetch_add(&main->bytes, atomic_exchange(&source->bytes, 0));
        atomic_fetch_add(&main->waited_ns, atomic_exchange(&source->waited_ns, 0));
        rate_source_set_burst(source, rate_source_burst(main));
        rate_source_set_rate(source, RATE_UNLIMITED, now_ns);
        rate_source_set_paused(source, LOAD_RELAXED(&main->paused) != 0, now_ns);
        STORE_RELAXED(&slot->tally.bytes[direction], 0);
    }
    STORE_RELAXED(&slot->tally.connections, 0);
    STORE_RELAXED(&slot->tally.failed_connects, 0);
    STORE_RELAXED(&slot->tally.faults, 0);
}

static struct live_rule *slot_for(struct rule_book book, const struct match *match, int64_t now_ns)
{
    struct live_rules *live = &book.pool_state->live_rules;
    struct live_rule *slot = find_slot(book, match);
    if (slot || !(slot = claim(live, now_ns)))
        return slot;
    STORE_RELAXED(&slot->reset_ns, 0);
    slot->match = *match;
    STORE_RELAXED(&slot->replaces, position_in_text(&book.policy->rules, match));
    start_sources(book, slot, now_ns);
    make_latest(book, slot);
    atomic_store(&slot->state, LIVE_IS_CLAIMED | LIVE_HAS_MATCH);
    uint32_t needed = (uint32_t)(slot - live->slots) + 1;
    for (uint32_t used = atomic_load(&live->slots_used);
         used < needed && !atomic_compare_exchange_weak(&live->slots_used, &used, needed);)
        continue;
    pool_require(book.pool_state, FEATURE_RULES);
    return slot;
}

static size_t number_of(struct rule_book book, const struct live_rule *slot)
{
    size_t count = book.policy->rules.count;
    size_t replaces = LOAD_RELAXED(&slot->replaces);
    return replaces != 0 && replaces <= count
               ? replaces - 1
               : count + (size_t)(slot - book.pool_state->live_rules.slots);
}

int book_find(struct rule_book book, const struct match *match)
{
    struct rule rule;
    for (size_t number = 0; number < book_size(book); number++)
        if (book_read(book, number, &rule) == RULE_IN_FORCE && match_equals(&rule.match, match))
            return (int)number;
    return POLICY_NO_RULE;
}

void book_tell_relays(struct rule_book book)
{
    atomic_fetch_add(&book.pool_state->live_rules.news, 1);
}

static void announce_rules(struct rule_book book)
{
    atomic_fetch_add(&book.pool_state->live_rules.generation, 1);
    book_tell_relays(book);
}

static void need_relays(struct rule_book book)
{
    network_state_note_rules(&book.pool_state->network, true);
    pool_require(book.pool_state, FEATURE_LINK);
}

bool book_set(struct rule_book book, const struct match *match, const struct treatment *change,
              int64_t now_ns)
{
    struct live_rule *slot = slot_for(book, match, now_ns);
    if (!slot)
        return false;
    size_t number = number_of(book, slot);
    struct rule rule;
    if (book_read(book, number, &rule) != RULE_IN_FORCE) {
        rule.treatment = (struct treatment){0};
        make_latest(book, slot);
    }
    treatment_lay_over(change, &rule.treatment.network);
    for (int direction = UP; direction < DIRECTIONS; direction++)
        if (change->named & NAMES_RATE(direction))
            rate_source_set_rate(&book_sources(book, number)[direction], change->rate[direction],
                                 now_ns);
    network_state_write(&slot->network, &rule.treatment.network);
    atomic_store(&slot->named, rule.treatment.named | change->named);
    atomic_fetch_or(&slot->state, LIVE_IS_RULE);
    if (change->network.is_set)
        need_relays(book);
    announce_rules(book);
    return true;
}

bool book_unset(struct rule_book book, const struct match *match, int64_t now_ns)
{
    struct live_rule *slot = slot_for(book, match, now_ns);
    struct rule rule;
    if (!slot)
        return false;
    if (book_read(book, number_of(book, slot), &rule) == RULE_IN_FORCE) {
        network_state_write(&slot->network, &rule.treatment.network);
        atomic_store(&slot->named, rule.treatment.named);
        atomic_fetch_or(&slot->state, LIVE_WAS_UNSET);
    }
    atomic_fetch_and(&slot->state, ~LIVE_IS_RULE);
    announce_rules(book);
    return true;
}

bool book_go_offline(struct rule_book book, const struct match *match, int64_t now_ns)
{
    struct live_rule *slot = slot_for(book, match, now_ns);
    if (!slot)
        return false;
    atomic_fetch_or(&slot->state, LIVE_IS_OFFLINE);
    need_relays(book);
    book_tell_relays(book);
    return true;
}

unsigned book_go_online(struct rule_book book, const struct match *match)
{
    unsigned count = 0;
    struct match outage;
    for (size_t i = 0; i < LIVE_RULES_MAX; i++) {
        if (book_read_outage(book, i, &outage) && (!match || match_covers(match, &outage))) {
            atomic_fetch_and(&book.pool_state->live_rules.slots[i].state, ~LIVE_IS_OFFLINE);
            count++;
        }
    }
    book_tell_relays(book);
    return count;
}

bool book_reset(struct rule_book book, const struct match *match, int64_t now_ns)
{
    struct live_rule *slot = slot_for(book, match, now_ns);
    if (!slot)
        return false;
    atomic_store(&slot->reset_ns, now_ns);
    need_relays(book);
    book_tell_relays(book);
    return true;
}

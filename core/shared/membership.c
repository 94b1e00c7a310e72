#include "core/shared/membership.h"

#include <string.h>
#include <unistd.h>

#include "core/base/arena.h"

_Static_assert(TICKET_LEVELS == SCOPES_MAX, "each level is one scope");

PLACED_LAST struct policy empty_policy;

static void need_home(struct lineage *lineage, char *const *envp)
{
    if (lineage->home.now_ns == NULL)
        shared_home_find(&lineage->home, envp, lineage->now_ns);
}

static void start_about(struct text *text, const char *name)
{
    text_add(text, "pool ");
    text_add_quoted(text, name, strlen(name));
}

static bool adopt_policy(struct bond *bond, struct text *why)
{
    bond->policy = &empty_policy;
    bond->lists = (struct policy_text){"", "", ""};
    if (!shared_has_policy(&bond->pool))
        return true;
    struct shared_policy *copy = arena_map(sizeof *copy);
    if (copy == NULL)
        return text_refuse(why, "out of memory");
    bond->policy = &copy->policy;
    if (!shared_read_policy(&bond->pool, copy, why))
        return false;
    bond->lists = copy->text;
    return true;
}

static enum shared_result join(const struct lineage *lineage, struct bond *bond, uid_t user,
                               const char *name, struct shared_joiner joiner, struct text *why)
{
    struct shared_home home = lineage->home;
    home.user = user;
    joiner.program = lineage->program;
    joiner.depth = (unsigned)(bond - lineage->bonds);
    enum shared_result result = shared_join(&bond->pool, &home, name, &joiner, why);
    if (result != SHARED_FOUND && result != SHARED_CREATED)
        return result;
    if (!adopt_policy(bond, why)) {
        shared_close(&bond->pool);
        return SHARED_REFUSED;
    }
    bond->created = result == SHARED_CREATED;
    bond->ledger = &bond->pool.page->ledger;
    shared_guard(&bond->pool, bond->policy->rules.count);
    return result;
}

static void warn_out_of_reach(struct bond *bond, const char *reason)
{
    char buffer[LOG_LINE_MAX];
    struct text text = text_in(buffer, sizeof buffer);
    text_add(&text, "cannot reach ");
    start_about(&text, bond->ticket.name);
    text_add(&text, " (");
    text_add(&text, *reason != '\0' ? reason : "it is gone");
    text_add(&text, "); keeping to the same rate apart from it");
    log_line((bond->ticket.flags & TICKET_WARNED) != 0 ? LEVEL_INFO : LEVEL_WARN, buffer);
    bond->ticket.flags |= TICKET_WARNED;
}

// Those who lost the same pool share a stand-in if they can, so that a job that has changed its
// user still runs under one limit.
static bool stand_in(const struct lineage *lineage, struct bond *bond, bool is_gone,
                     const struct settings *limits)
{
    const struct ticket *ticket = &bond->ticket;
    struct shared_joiner joiner = {.settings = limits, .descendant = true};
    char name[POOL_NAME_MAX + 1];
    struct text text = text_in(name, sizeof name);
    if (is_gone && ticket->user == lineage->home.user) {
        joiner.unnamed = (ticket->flags & TICKET_UNNAMED) != 0;
    } else {
        joiner.stands_in = true;
        text_add(&text, STAND_IN_MARK);
        text_add_number(&text, ticket->user);
        text_add(&text, "-");
    }
    text_add(&text, ticket->name);

    if (join(lineage, bond, lineage->home.user, name, joiner, TEXT_UNHEARD) != SHARED_REFUSED)
        return true;
    bond->pool = (struct shared_pool){0};
    bond->policy = &limits->policy;
    bond->ledger = arena_map(sizeof *bond->ledger);
    if (bond->ledger != NULL)
        ledger_init(bond->ledger, limits);
    return bond->ledger != NULL;
}

static bool follow_ticket(const struct lineage *lineage, struct bond *bond,
                          const struct policy_text *lists, char *const *envp, struct text *why)
{
    char reason[LOG_LINE_MAX / 2];
    struct text refusal = text_in(reason, sizeof reason);
    enum shared_result result = join(lineage, bond, (uid_t)bond->ticket.user, bond->ticket.name,
                                     (struct shared_joiner){.descendant = true}, &refusal);
    if (result == SHARED_FOUND)
        return true;
    struct settings *limits = arena_map(sizeof *limits);
    if (limits == NULL)
        return text_refuse(why, "out of memory");
    if (!ticket_settings(&bond->ticket, lists, envp, limits, why))
        return false;
    warn_out_of_reach(bond, reason);
    return stand_in(lineage, bond, result == SHARED_MISSING, limits) ||
           text_refuse(why, "out of memory");
}

static bool refuse_ticket(enum setting_id id, unsigned level, const char *value, struct text *why)
{
    char name[TICKET_NAME_SIZE];
    ticket_variable(id, level, name);
    value_blame(why, name, value);
    return text_refuse(why, "only bwthrottle may set this variable; unset it");
}

static bool read_rates(char *const *envp, enum setting_id id, unsigned level,
                       uint64_t rate[DIRECTIONS], struct text *why)
{
    const char *value = ticket_find(envp, id, level);
    return value == NULL || parse_rate_pair(span_of(value), RATE_PLAIN, rate, TEXT_UNHEARD) ||
           refuse_ticket(id, level, value, why);
}

bool lineage_inherit(struct lineage *lineage, char *const *envp, struct text *why)
{
    for (unsigned level = 1; level < TICKET_LEVELS; level++) {
        const char *value = ticket_find(envp, SETTING_POOL, level);
        if (value == NULL)
            break;
        struct bond *bond = &lineage->bonds[lineage->count++];
        lineage->launchers = bond->level = level;
        if (!ticket_parse(&bond->ticket, value))
            return refuse_ticket(SETTING_POOL, level, value, why);
        if (!read_rates(envp, SETTING_PER_CONN, level, bond->per_conn, why) ||
            !read_rates(envp, SETTING_PER_HOST, level, bond->per_host, why))
            return false;
        need_home(lineage, envp);
        struct policy_text lists = {ticket_find(envp, SETTING_RULES, level),
                                    ticket_find(envp, SETTING_EXCEPT, level),
                                    ticket_find(envp, SETTING_SCHEDULE, level)};
        if ((bond->ticket.flags & TICKET_RELAYED) == 0 &&
            !follow_ticket(lineage, bond, &lists, envp, why))
            return false;
    }
    return true;
}

static struct bond *join_own(struct lineage *lineage, const char *name, struct shared_joiner joiner,
                             struct text *why)
{
    struct bond *bond = &lineage->bonds[lineage->count];
    char reason[LOG_LINE_MAX];
    struct text refusal = text_in(reason, sizeof reason);
    if (join(lineage, bond, lineage->home.user, name, joiner, &refusal) == SHARED_REFUSED) {
        start_about(why, name);
        text_add(why, " is refused: ");
        text_add(why, reason);
        return NULL;
    }
    bond->ticket =
        (struct ticket){.user = lineage->home.user, .flags = joiner.unnamed ? TICKET_UNNAMED : 0};
    memcpy(bond->ticket.name, bond->pool.name, sizeof bond->ticket.name);
    ticket_update(&bond->ticket, bond->ledger);
    lineage->count++;
    return bond;
}

static void warn_about_empty_name(const char *name)
{
    char buffer[LOG_LINE_MAX];
    struct text text = text_in(buffer, sizeof buffer);
    start_about(&text, name);
    text_add(&text, " does not exist and no limit is given, so it starts unlimited");
    log_line(LEVEL_WARN, buffer);
}

struct bond *lineage_join_named(struct lineage *lineage, const struct settings *settings,
                                char *const *envp, struct text *why)
{
    need_home(lineage, envp);
    for (unsigned i = 0; i < lineage->count; i++)
        if (strcmp(lineage->bonds[i].ticket.name, settings->pool) == 0)
            return &lineage->bonds[i];

    struct bond *bond = &lineage->bonds[lineage->count];
    if (ticket_parse(&bond->ticket, ticket_find(envp, SETTING_POOL, 0)) &&
        strcmp(bond->ticket.name, settings->pool) == 0) {
        lineage->count++;
        return follow_ticket(lineage, bond, &settings->policy_text, envp, why) ? bond : NULL;
    }
    bond = join_own(lineage, settings->pool, (struct shared_joiner){.settings = settings}, why);
    if (bond != NULL && bond->created && !settings_limit_bytes(settings))
        warn_about_empty_name(settings->pool);
    return bond;
}

// The time tells it from a pool of an earlier owner of the pid, or of another pid namespace.
struct bond *lineage_join_unnamed(struct lineage *lineage, const struct settings *settings,
                                  char *const *envp, struct text *why)
{
    need_home(lineage, envp);
    char name[POOL_NAME_MAX + 1];
    struct text text = text_in(name, sizeof name);
    text_add(&text, "run-");
    text_add_number(&text, (uint64_t)getpid());
    text_add(&text, "-");
    text_add_hex(&text, (uint32_t)lineage->now_ns(), 8);
    return join_own(lineage, name, (struct shared_joiner){.settings = settings, .unnamed = true},
                    why);
}

static void use_innermost_meter(const struct lineage *lineage, struct throttle *throttle)
{
    throttle->refiller.meter = &throttle->own_meter;
    for (unsigned i = 0; i < lineage->count; i++)
        if (lineage->bonds[i].pool.slot != NULL)
            throttle->refiller.meter = &lineage->bonds[i].pool.slot->meter;
}

static bool needs_private_scope(const struct lineage *lineage, const struct settings *settings)
{
    bool has_scope = false;
    for (unsigned i = 0; i < lineage->count; i++)
        has_scope |= lineage->bonds[i].ledger != NULL;
    // A pool that a relay serves gives no scope, and PER_CONN and PER_HOST need one.
    if (!has_scope)
        return (settings->pool[0] == '\0' && settings_limit_bytes(settings)) ||
               rates_limit(settings->per_conn) || rates_limit(settings->per_host);
    // Beside a launcher's pool, PER_CONN and PER_HOST need a scope only for their exceptions.
    return settings->pool[0] == '\0' && lineage->count == lineage->launchers &&
           (rates_limit(settings->rate) || settings->quota > 0 ||
            settings->policy.rules.count > 0 || settings->policy.schedule.count > 0 ||
            (settings->policy.except.count > 0 && settings_limit_bytes(settings)));
}

static bool attach_bond(const struct bond *bond, struct throttle *throttle)
{
    if (!throttle_add_shared_scope(throttle, bond->ledger, bond->policy))
        return false;
    struct terms terms = {.burst = source_burst(&bond->ledger->main[UP])};
    memcpy(terms.per_conn, bond->per_conn, sizeof terms.per_conn);
    memcpy(terms.per_host, bond->per_host, sizeof terms.per_host);
    throttle_add_terms(throttle, &terms);
    return true;
}

bool lineage_attach(const struct lineage *lineage, const struct settings *settings,
                    struct throttle *throttle)
{
    if (needs_private_scope(lineage, settings) && !throttle_add_private_scope(throttle))
        return false;
    for (unsigned i = lineage->count; i-- > 0;) {
        const struct bond *bond = &lineage->bonds[i];
        if (bond->ledger != NULL && !attach_bond(bond, throttle))
            return false;
    }
    use_innermost_meter(lineage, throttle);
    return true;
}

void lineage_rejoin(struct lineage *lineage, struct throttle *throttle)
{
    for (unsigned i = 0; i < lineage->count; i++) {
        struct shared_pool *pool = &lineage->bonds[i].pool;
        if (pool->page != NULL && !shared_rejoin(pool))
            pool->slot = NULL;
    }
    if (throttle != NULL)
        use_innermost_meter(lineage, throttle);
}

void lineage_leave(struct lineage *lineage)
{
    for (unsigned i = 0; i < lineage->count; i++)
        if (lineage->bonds[i].pool.page != NULL)
            shared_leave(&lineage->bonds[i].pool);
}

void bond_spell(const struct bond *bond, char entry[TICKET_SIZE])
{
    struct ticket ticket = bond->ticket;
    if (bond->ledger != NULL)
        ticket_update(&ticket, bond->ledger);
    ticket_variable(SETTING_POOL, bond->level, entry);
    size_t length = strlen(entry);
    struct text value = text_in(entry + length, TICKET_SIZE - length);
    text_add(&value, "=");
    ticket_spell(&ticket, &value);
}

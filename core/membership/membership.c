#include "core/membership/membership.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "core/base/arena.h"
#include "core/membership/membership_cap.h"
#include "core/membership/membership_join.h"
#include "core/os/way_out.h"
#include "core/throttle/main_rate.h"

_Static_assert(POOL_REF_LEVELS == POOLS_MAX, "each level is one scope");

PLACED_LAST struct policy empty_policy;

void memberships_need_home(struct memberships *memberships, char *const *envp)
{
    if (memberships->home.now_ns == NULL)
        shared_home_find(&memberships->home, envp, memberships->now_ns);
}

bool membership_take_policy(struct membership *membership, const char *except, struct text *why)
{
    struct span own = span_of(except);
    membership->policy = &empty_policy;
    membership->lists = (struct policy_text){"", "", ""};
    membership->pool_except = "";
    if (!shared_has_policy(&membership->pool) && own.length == 0)
        return true;
    struct shared_policy *copy = arena_map(sizeof *copy + own.length + 1);
    if (copy == NULL)
        return text_refuse(why, "out of memory");
    if (!shared_read_policy(&membership->pool, copy, why))
        return false;
    membership->policy = &copy->policy;
    membership->pool_except = copy->text.except;
    membership->lists = copy->text;
    membership->lists.except = memcpy(copy + 1, own.data, own.length);
    return strcmp(membership->lists.except, copy->text.except) == 0 ||
           policy_parse(&copy->policy, &membership->lists, why);
}

static enum shared_result join(const struct memberships *memberships, struct membership *membership,
                               uid_t user, const char *name, const char *except,
                               struct shared_joiner joiner, struct text *why)
{
    struct shared_home home = memberships->home;
    home.user = user;
    joiner.program = memberships->program;
    joiner.job = (uint32_t)membership->ref.job;
    joiner.terms = &membership->terms;
    joiner.depth = (unsigned)(membership - memberships->entries);
    enum shared_result result = shared_join(&membership->pool, &home, name, &joiner, why);
    if (result != SHARED_FOUND && joiner.settings == NULL &&
        shared_join_carried(&membership->pool, &home, name, membership->ref.inode, &joiner) ==
            SHARED_FOUND)
        result = SHARED_FOUND;
    if (result != SHARED_FOUND && result != SHARED_CREATED)
        return result;
    uint64_t birth = membership->ref.birth;
    if (joiner.settings == NULL && birth != 0 && membership->pool.page->header.birth != birth) {
        shared_close(&membership->pool);
        text_add(why, "another job has started one of that name");
        return SHARED_REFUSED;
    }
    if (!membership_take_policy(membership, except, why)) {
        shared_close(&membership->pool);
        return SHARED_REFUSED;
    }
    membership->ref.job = membership->pool.job;
    membership->created = result == SHARED_CREATED;
    membership->pool_state = &membership->pool.page->pool_state;
    shared_make_spare(&membership->pool, membership->policy->rules.count);
    return result;
}

static void warn_out_of_reach(struct membership *membership, const char *reason)
{
    char buffer[LOG_LINE_MAX];
    struct text text = text_in(buffer, sizeof buffer);
    text_add(&text, "cannot reach ");
    text_add_pool(&text, membership->ref.name);
    text_add(&text, " (");
    text_add(&text, *reason != '\0' ? reason : "it is gone");
    text_add(&text, "); keeping to the same rate apart from it");
    log_line((membership->ref.flags & POOL_REF_WARNED) != 0 ? LEVEL_INFO : LEVEL_WARN, buffer);
    membership->ref.flags |= POOL_REF_WARNED;
}

// Those who lost the same pool share a surrogate if they can, so that a job that has changed its
// user still runs under one limit.
static bool join_surrogate(const struct memberships *memberships, struct membership *membership,
                           bool is_gone, const struct settings *limits)
{
    const struct pool_ref *ref = &membership->ref;
    struct shared_joiner joiner = {.settings = limits,
                                   .state = ref->birth != 0 ? STATE_OF_A_JOB : 0,
                                   .birth = ref->birth,
                                   .descendant = true};
    char name[POOL_NAME_MAX + 1];
    struct text text = text_in(name, sizeof name);
    if (is_gone && ref->user == memberships->home.user) {
        joiner.unnamed = (ref->flags & POOL_REF_UNNAMED) != 0;
    } else {
        joiner.is_surrogate = true;
        text_add(&text, SURROGATE_MARK);
        text_add_number(&text, ref->user);
        text_add(&text, "-");
    }
    text_add(&text, ref->name);

    if (join(memberships, membership, memberships->home.user, name, limits->policy_text.except,
             joiner, TEXT_UNHEARD) != SHARED_REFUSED)
        return true;
    membership->pool = (struct shared_pool){0};
    membership->policy = &limits->policy;
    struct shared_page *own = arena_map(sizeof *own);
    if (own == NULL)
        return false;
    membership->pool_state = &own->pool_state;
    pool_state_init(membership->pool_state, limits);
    return true;
}

bool membership_follow_ref(const struct memberships *memberships, struct membership *membership,
                           const struct policy_text *lists, char *const *envp, struct text *why)
{
    char reason[LOG_LINE_MAX / 2];
    struct text refusal = text_in(reason, sizeof reason);
    enum shared_result result =
        join(memberships, membership, (uid_t)membership->ref.user, membership->ref.name,
             lists->except, (struct shared_joiner){.descendant = true}, &refusal);
    // A newcomer may just have made it again.
    bool lacks_cap = result == SHARED_FOUND && membership->ref.quota != 0 &&
                     membership->ref.inode != membership->pool.inode &&
                     !quota_is_set(&membership->pool_state->quota);
    if (result == SHARED_FOUND && !lacks_cap)
        return true;
    struct settings *limits = arena_map(sizeof *limits);
    if (limits == NULL)
        return text_refuse(why, "out of memory");
    if (!pool_ref_settings(&membership->ref, lists, envp, limits, why))
        return false;
    if (result == SHARED_FOUND)
        return membership_resume_cap(membership, limits, envp, why);
    if (membership->ref.flags & POOL_REF_OWN_QUOTA_RATE)
        memset(limits->quota_rate, 0, sizeof limits->quota_rate);
    warn_out_of_reach(membership, reason);
    if (!join_surrogate(memberships, membership, result == SHARED_MISSING, limits))
        return text_refuse(why, "out of memory");
    return membership_resume_cap(membership, limits, envp, why);
}

static bool refuse_pool_ref(enum setting_id id, unsigned level, const char *value, struct text *why)
{
    char name[POOL_REF_NAME_SIZE];
    pool_ref_variable(id, level, name);
    value_blame(why, name, value);
    return text_refuse(why, "only bwthrottle may set this variable; unset it");
}

static bool read_rates(char *const *envp, enum setting_id id, unsigned level,
                       uint64_t rate[DIRECTIONS], struct text *why)
{
    const char *value = pool_ref_find(envp, id, level);
    return value == NULL || parse_rate_pair(span_of(value), RATE_PLAIN, rate, TEXT_UNHEARD) ||
           refuse_pool_ref(id, level, value, why);
}

static bool read_terms(struct membership *membership, char *const *envp, struct text *why)
{
    const struct pool_ref *ref = &membership->ref;
    membership->terms = ref->weight > 0
                            ? (struct job_terms){.weight = ref->weight, .priority = ref->priority}
                            : JOB_TERMS_DEFAULT;
    for (int limit = 0; limit < SOCKET_LIMITS; limit++)
        if (!read_rates(envp, socket_limit_setting(limit), membership->level,
                        membership->terms.rate[limit], why))
            return false;
    return true;
}

bool membership_read_ref(struct membership *membership, char *const *envp, struct text *why)
{
    unsigned level = membership->level;
    const char *value = pool_ref_find(envp, SETTING_POOL, level);
    if (!pool_ref_parse(&membership->ref, value))
        return refuse_pool_ref(SETTING_POOL, level, value, why);
    membership->lists = (struct policy_text){pool_ref_find(envp, SETTING_RULES, level),
                                             pool_ref_find(envp, SETTING_EXCEPT, level),
                                             pool_ref_find(envp, SETTING_SCHEDULE, level)};
    return read_terms(membership, envp, why);
}

bool memberships_inherit(struct memberships *memberships, char *const *envp, struct text *why)
{
    way_out_start(envp);
    for (unsigned level = 1; level < POOL_REF_LEVELS && pool_ref_find(envp, SETTING_POOL, level);
         level++) {
        struct membership *membership = &memberships->entries[memberships->count++];
        memberships->launchers = membership->level = level;
        if (!membership_read_ref(membership, envp, why))
            return false;
        memberships_need_home(memberships, envp);
        struct policy_text lists = membership->lists;
        membership->lists = (struct policy_text){0}; // until the pool gives its own
        if ((membership->ref.flags & POOL_REF_RELAYED) == 0 &&
            !membership_follow_ref(memberships, membership, &lists, envp, why))
            return false;
    }
    return true;
}

void membership_set_terms(struct membership *membership, const struct job_terms *terms)
{
    membership->terms = *terms;
    membership->ref.job = 0;
    membership->ref.weight = terms->weight;
    membership->ref.priority = terms->priority;
}

struct membership *memberships_start_job(struct memberships *memberships, const char *name,
                                         const struct settings *job, struct shared_joiner joiner,
                                         struct text *why)
{
    if (memberships->count == POOLS_MAX) {
        text_add(why, "too many launchers are nested to add this job's limits");
        return NULL;
    }
    struct membership *membership = &memberships->entries[memberships->count];
    char reason[LOG_LINE_MAX];
    struct text refusal = text_in(reason, sizeof reason);
    membership->ref = (struct pool_ref){.user = memberships->home.user,
                                        .flags = joiner.unnamed ? POOL_REF_UNNAMED : 0};
    membership_set_terms(membership, &job->terms);
    if (join(memberships, membership, memberships->home.user, name, job->policy_text.except, joiner,
             &refusal) == SHARED_REFUSED) {
        text_add_pool(why, name);
        text_add(why, " is refused: ");
        text_add(why, reason);
        return NULL;
    }
    memcpy(membership->ref.name, membership->pool.name, sizeof membership->ref.name);
    pool_ref_update(&membership->ref, membership->pool_state);
    if (shared_state_has(&membership->pool, STATE_OF_A_JOB))
        membership->ref.birth = membership->pool.page->header.birth;
    memberships->count++;
    return membership;
}

// The time tells it from a pool of an earlier owner of the pid, or of another pid namespace.
struct membership *memberships_start_unnamed(struct memberships *memberships,
                                             const struct settings *settings, const char *outer,
                                             struct text *why)
{
    char name[POOL_NAME_MAX + 1];
    struct text text = text_in(name, sizeof name);
    text_add(&text, "run-");
    text_add_number(&text, (uint64_t)getpid());
    text_add(&text, "-");
    text_add_hex(&text, (uint32_t)memberships->now_ns(), 8);
    struct shared_joiner joiner = {
        .settings = settings, .state = STATE_OF_A_JOB, .unnamed = true, .outer = outer};
    return memberships_start_job(memberships, name, settings, joiner, why);
}

bool memberships_have_network(const struct memberships *memberships)
{
    for (unsigned i = 0; i < memberships->count; i++) {
        const struct pool_state *pool_state = memberships->entries[i].pool_state;
        if (pool_state != NULL && pool_has_network(pool_state))
            return true;
    }
    return false;
}

void memberships_follow(struct memberships *memberships)
{
    int saved_errno = errno;
    for (unsigned i = 0; i < memberships->count; i++)
        if (memberships->entries[i].pool.page != NULL &&
            (memberships->may_open == NULL || memberships->may_open()))
            shared_follow(&memberships->entries[i].pool);
    errno = saved_errno;
}

void memberships_follow_at_times(void *context)
{
    struct memberships *memberships = context;
    int64_t now_ns = memberships->now_ns();
    int64_t last_ns = LOAD_RELAXED(&memberships->followed_ns);
    if (now_ns - last_ns >= NS_PER_S &&
        atomic_compare_exchange_strong(&memberships->followed_ns, &last_ns, now_ns) && last_ns != 0)
        memberships_follow(memberships);
}

// What a quota has counted must reach the copy of a file that was deleted.
void memberships_leave(struct memberships *memberships)
{
    for (unsigned i = 0; i < memberships->count; i++) {
        struct shared_pool *pool = &memberships->entries[i].pool;
        if (pool->page != NULL && quota_is_set(&pool->page->pool_state.quota))
            shared_follow(pool);
    }
    memberships_save_caps(memberships);
    for (unsigned i = 0; i < memberships->count; i++)
        if (memberships->entries[i].pool.page != NULL)
            shared_leave(&memberships->entries[i].pool);
}

bool memberships_are_first_to_say(const struct memberships *memberships, enum job_warning warning,
                                  const char *job)
{
    static _Atomic uint32_t said_here[SHARED_JOB_WARNINGS];
    _Atomic uint32_t *said = said_here;
    for (unsigned i = 0; job != NULL && i < memberships->count; i++)
        if (memberships->entries[i].pool.page != NULL)
            said = memberships->entries[i].pool.page->header.said;
    uint32_t stamp = span_hash(span_of(job));
    return atomic_exchange(&said[warning], stamp) != stamp;
}

// The rate with which a job started its pool may since have become the job's own.
static void keep_own_rate(struct pool_ref *ref, const struct shared_pool *pool)
{
    const struct job_record *job = shared_job_record(pool->page, pool->job);
    if (job == NULL || !shared_state_has(pool, STATE_RATE_IS_THE_USERS))
        return;
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        uint64_t rate = LOAD_RELAXED(&job->own[direction].rate);
        if (rate != RATE_PAUSED)
            ref->rate[direction] = narrower_rate(ref->rate[direction], rate);
    }
}

void membership_spell(const struct membership *membership, char entry[POOL_REF_SIZE])
{
    struct pool_ref ref = membership->ref;
    if (membership->pool_state != NULL)
        pool_ref_update(&ref, membership->pool_state);
    if (membership->pool.page != NULL) {
        ref.inode = membership->pool.inode;
        keep_own_rate(&ref, &membership->pool);
    }
    pool_ref_variable(SETTING_POOL, membership->level, entry);
    size_t length = strlen(entry);
    struct text value = text_in(entry + length, POOL_REF_SIZE - length);
    text_add(&value, "=");
    pool_ref_spell(&ref, &value);
}

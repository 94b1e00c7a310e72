#include "core/supply/share.h"

// A job is a rival for this long after it was last heard of. Waiters look in more often.
#define ACTIVE_NS (2 * RATE_RECHECK_NS)
// A job that had to wait still counts as waiting for this long after its turn.
#define EAGER_NS (8 * NS_PER_MS)
// The most of the source's time that a job can have ahead of the others, or owed to it.
#define IMBALANCE_NS (100 * NS_PER_MS)
// Whoever is first may reserve this far ahead, and so needs no wake-up to do it. Nothing further is
// ever reserved, so neither the dead nor a lower priority hold more than that and one turn.
#define AHEAD_NS (4 * NS_PER_MS)
// Within this, what the others leave has not yet overflowed the default burst.
#define LOOK_NS (25 * NS_PER_MS)
#define LOOK_MIN_NS (NS_PER_MS / 2)
// A lower priority gets one part in this many.
#define RATION_PARTS 100
// If the first in line has not come for that by this time, it is anybody's of that priority.
#define RATION_PATIENCE_NS (120 * NS_PER_MS)

// The time that others should get first.
struct debt {
    int64_t waiting_ns; // those who wait for it now
    int64_t active_ns;  // those who may come for it
    bool is_outranked;
    bool is_first; // among those of its own priority that wait
};

static struct standing *standing_of(const struct share *share, struct job_record *job)
{
    return &job->standing[share->lane][share->direction];
}

static struct lane *lane_of(const struct share *share)
{
    return &share->board->lanes[share->lane][share->direction];
}

static int64_t within(int64_t value, int64_t least, int64_t most)
{
    return max_i64(least, min_i64(value, most));
}

// A time much further ahead than any that is stored comes from damage, or an earlier boot.
static bool lasts(const _Atomic int64_t *until_ns, int64_t now_ns)
{
    int64_t time_ns = LOAD_RELAXED(until_ns);
    return time_ns > now_ns && time_ns < now_ns + 10 * NS_PER_S;
}

static int64_t service_for(int64_t duration_ns, uint32_t weight)
{
    return within(duration_ns, -NS_PER_S, NS_PER_S) * WEIGHT_MAX / weight;
}

// How far a service is past the level. A job earns no claim while it is idle.
static int64_t lead_of(uint64_t service, uint64_t level, uint32_t weight, bool is_active)
{
    int64_t most = service_for(IMBALANCE_NS, weight);
    return within((int64_t)(service - level), is_active ? -most : 0, most);
}

static int64_t line_before_ns(const struct standing *standing, uint64_t ticket_ns)
{
    return within((int64_t)(ticket_ns - LOAD_RELAXED(&standing->called_ns)), 0, NS_PER_S);
}

static int64_t line_ns(const struct standing *standing)
{
    return line_before_ns(standing, LOAD_RELAXED(&standing->tickets_ns));
}

// What is left for rivals that do not wait. It keeps a busy one's place between two of its calls.
static int64_t allowance_ns(struct pace pace)
{
    return min_i64(pace.depth_ns, BURST_DEFAULT_NS) / 4;
}

static struct debt debt_of(const struct share *share, bool has_ticket, struct pace pace,
                           int64_t now_ns)
{
    const struct lane *lane = lane_of(share);
    const struct standing *own = standing_of(share, share->job);
    bool is_active = lasts(&own->active_until_ns, now_ns);
    struct debt debt = {.waiting_ns = has_ticket  ? line_before_ns(own, share->ticket_ns)
                                      : is_active ? line_ns(own)
                                                  : 0};
    enum priority priority = job_priority(share->job);
    uint32_t weight = job_weight(share->job);
    debt.is_first = debt.waiting_ns == 0;
    uint64_t level = LOAD_RELAXED(&lane->level[priority]);
    int64_t lead = lead_of(LOAD_RELAXED(&own->service), level, weight, is_active) +
                   service_for(debt.waiting_ns, weight);

    for (struct job_record *job = share->jobs, *end = job + job_count(share->board); job < end;
         job++) {
        const struct standing *rival = standing_of(share, job);
        if (job == share->job || !lasts(&rival->active_until_ns, now_ns))
            continue;
        enum priority rival_priority = job_priority(job);
        int64_t owed_ns = rival_priority > priority ? NS_PER_S : 0;
        if (rival_priority == priority)
            owed_ns =
                (lead - lead_of(LOAD_RELAXED(&rival->service), level, job_weight(job), true)) *
                job_weight(job) / WEIGHT_MAX;
        // Or all that began together would wake for every turn.
        if (owed_ns < 0 || (owed_ns == 0 && (rival_priority < priority || job > share->job)))
            continue;
        int64_t lined_up_ns = line_ns(rival);
        debt.is_outranked |= rival_priority > priority;
        debt.is_first &= lined_up_ns == 0 || rival_priority != priority;
        if (lined_up_ns > 0 || lasts(&rival->eager_until_ns, now_ns))
            debt.waiting_ns += min_i64(owed_ns + min_i64(lined_up_ns, AHEAD_NS),
                                       lined_up_ns + 2 * allowance_ns(pace));
        else
            debt.active_ns += owed_ns;
    }
    debt.active_ns = min_i64(debt.active_ns, allowance_ns(pace));
    return debt;
}

static int64_t to_leave_ns(struct debt debt, struct pace pace)
{
    return min_i64(debt.waiting_ns + debt.active_ns, 3 * allowance_ns(pace));
}

int64_t share_owed_ns(const struct share *share, struct pace pace, int64_t now_ns)
{
    return share->job ? to_leave_ns(debt_of(share, false, pace, now_ns), pace) : 0;
}

bool share_has_rivals(const struct share *share, int64_t now_ns)
{
    if (!share->job)
        return false;
    for (struct job_record *job = share->jobs, *end = job + job_count(share->board); job < end;
         job++) {
        if (job != share->job && lasts(&standing_of(share, job)->active_until_ns, now_ns))
            return true;
    }
    return line_ns(standing_of(share, share->job)) > 0;
}

// Processes of one job may do this at once, so each adds only its own part.
static void add_service(const struct share *share, int64_t duration_ns, int64_t now_ns)
{
    struct standing *own = standing_of(share, share->job);
    _Atomic uint64_t *level = &lane_of(share)->level[job_priority(share->job)];
    uint32_t weight = job_weight(share->job);
    bool is_active = lasts(&own->active_until_ns, now_ns);
    uint64_t service = LOAD_RELAXED(&own->service);
    uint64_t seen;
    int64_t lead;
    do {
        seen = LOAD_RELAXED(level);
        lead = lead_of(service, seen, weight, is_active);
    } while (!atomic_compare_exchange_weak_explicit(
        &own->service, &service, seen + (uint64_t)(lead + service_for(duration_ns, weight)),
        memory_order_relaxed, memory_order_relaxed));
    if (duration_ns > 0 && lead > 0)
        atomic_compare_exchange_strong_explicit(level, &seen, seen + (uint64_t)lead,
                                                memory_order_relaxed, memory_order_relaxed);
    STORE_RELAXED(&own->active_until_ns, now_ns + ACTIVE_NS);
}

void share_charge(const struct share *share, int64_t duration_ns, int64_t slice_ns, int64_t now_ns)
{
    if (!share->job || duration_ns == 0)
        return;
    add_service(share, duration_ns, now_ns);
    _Atomic int64_t *due_ns = &lane_of(share)->ration_due_ns[job_priority(share->job)];
    int64_t latest_ns = now_ns + RATION_PARTS * min_i64(slice_ns, RATE_RECHECK_NS);
    int64_t from_ns = within(LOAD_RELAXED(due_ns), now_ns - 2 * RATION_PATIENCE_NS, latest_ns);
    STORE_RELAXED(due_ns,
                  min_i64(from_ns + RATION_PARTS * min_i64(duration_ns, NS_PER_S), latest_ns));
}

void share_restore(const struct share *share, int64_t duration_ns)
{
    if (share->job)
        ADD_RELAXED(&standing_of(share, share->job)->service,
                    (uint64_t)service_for(-duration_ns, job_weight(share->job)));
}

// Those who were passed are then first.
static void call_up_to(struct standing *standing, uint64_t ticket_ns)
{
    uint64_t called_ns = LOAD_RELAXED(&standing->called_ns);
    while ((int64_t)(ticket_ns - called_ns) > 0 &&
           !atomic_compare_exchange_weak_explicit(&standing->called_ns, &called_ns, ticket_ns,
                                                  memory_order_relaxed, memory_order_relaxed))
        ;
}

static bool ration_is_due(const struct share *share, struct debt debt, int64_t now_ns)
{
    return debt.is_outranked && !lasts(&lane_of(share)->ration_due_ns[job_priority(share->job)],
                                       now_ns - (debt.is_first ? 0 : RATION_PATIENCE_NS));
}

int64_t share_ask(struct share *share, struct pace pace, int64_t slack_ns, int64_t duration_ns,
                  int64_t now_ns)
{
    if (!share->job)
        return 0;
    struct standing *own = standing_of(share, share->job);
    bool has_waited = share->asked_ns != 0;
    if (!has_waited) {
        if (!lasts(&own->active_until_ns, now_ns))
            STORE_RELAXED(&own->called_ns, LOAD_RELAXED(&own->tickets_ns));
        share->ticket_ns = atomic_fetch_add_explicit(&own->tickets_ns, (uint64_t)duration_ns,
                                                     memory_order_relaxed);
        share->asked_ns = duration_ns;
    }
    add_service(share, 0, now_ns);
    struct debt debt = debt_of(share, true, pace, now_ns);
    int64_t owed_ns = debt.waiting_ns + debt.active_ns;
    int64_t lacking_ns = (owed_ns > 0 ? to_leave_ns(debt, pace) : -AHEAD_NS) - slack_ns;
    if (lacking_ns > 0 && !ration_is_due(share, debt, now_ns))
        return owed_ns > 4 * LOOK_NS ? RATE_RECHECK_NS : within(lacking_ns, LOOK_MIN_NS, LOOK_NS);
    call_up_to(own, share->ticket_ns + (uint64_t)share->asked_ns);
    share->asked_ns = 0;
    if (has_waited)
        STORE_RELAXED(&own->eager_until_ns, now_ns + max_i64(duration_ns - slack_ns, 0) + EAGER_NS);
    return 0;
}

// A gap in the middle of the line closes when somebody behind it is served.
void share_withdraw(struct share *share)
{
    if (share->asked_ns == 0)
        return;
    struct standing *own = standing_of(share, share->job);
    uint64_t end_ns = share->ticket_ns + (uint64_t)share->asked_ns;
    if (line_before_ns(own, share->ticket_ns) == 0)
        call_up_to(own, end_ns);
    else
        atomic_compare_exchange_strong(&own->tickets_ns, &end_ns, share->ticket_ns);
    share->asked_ns = 0;
}

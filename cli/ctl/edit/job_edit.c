#include "cli/ctl/edit/job_edit.h"

#include <limits.h>

#include "cli/sys/clock.h"

static bool sets_a_rate(const struct job_edit *edit)
{
    return edit->has_rate[PER_CONN] || edit->has_rate[PER_HOST] || edit->has_rate[PER_CLIENT];
}

bool job_edit_parse(struct job_edit *edit, const struct options *options,
                    const struct settings *typed, pid_t member, struct text *why)
{
    edit->terms = typed->terms;
    edit->has_weight = typed->given[SETTING_WEIGHT];
    edit->has_priority = typed->given[SETTING_PRIORITY];
    for (int limit = 0; limit < SOCKET_LIMITS; limit++)
        edit->has_rate[limit] = typed->given[socket_limit_setting(limit)];
    bool sets_share = edit->has_weight || edit->has_priority;
    const char *job = option_to_parse(options, OPTION_JOB, why);
    if (job == NULL) {
        edit->pid = sets_share ? member : 0;
        return !sets_share || member != 0 ||
               text_refuse(why, "--weight and --priority need --job PID; status lists the jobs");
    }
    uint64_t pid;
    if (!parse_count(span_of(job), INT_MAX, &pid, TEXT_UNHEARD) || pid == 0)
        return text_refuse(why, "write the pid of a job or of one of its processes");
    edit->pid = (pid_t)pid;
    return options_go_beyond(options, ON_NO_CHANGE | ON_JOB) ||
           text_refuse(why,
                       "add --rate, --weight, --priority, --per-conn, --per-host or --per-client");
}

// A member comes first: a process that has begun a job of its own has left its earlier one.
const struct shared_job *job_edit_subject(const struct job_edit *edit, const struct view *view)
{
    for (size_t i = 0; i < view->member_count; i++)
        if (view->members[i].pid == edit->pid && view->members[i].pid_namespace == 0)
            return job_list_find(&view->jobs, view->members[i].job);
    for (size_t i = 0; i < view->jobs.count && edit->pid != 0; i++)
        if (view->jobs.jobs[i].pid == edit->pid && view->jobs.jobs[i].pid_namespace == 0)
            return &view->jobs.jobs[i];
    return NULL;
}

bool job_edit_prepare(const struct job_edit *edit, const struct view *view, struct text *why)
{
    if (edit->pid == 0 && !sets_a_rate(edit))
        return true;
    if (edit->pid != 0 && job_edit_subject(edit, view) == NULL)
        return refuse(why, "no job of this pool has the process %d; status lists the jobs",
                      (int)edit->pid);
    return !(rates_limit(edit->terms.rate[PER_HOST]) ||
             rates_limit(edit->terms.rate[PER_CLIENT])) ||
           shared_reserve_peers(view->pool, why);
}

// In a pool that is the user's, a limit for every job lifts none that a job has of its own.
static void edit_socket_limit(struct job_record *record, enum socket_limit limit,
                              const uint64_t rate[DIRECTIONS], bool is_beside_own)
{
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        _Atomic uint64_t *own = &record->own_socket_rate[limit][direction];
        if (!is_beside_own)
            STORE_RELAXED(own, rate[direction]);
        job_set_limit(record, limit, direction, narrower_rate(rate[direction], LOAD_RELAXED(own)),
                      clock_now_ns());
    }
}

// It stores only what was given, since the record may pass to a new job meanwhile.
static void edit_record(struct job_record *record, const struct job_edit *edit, bool is_beside_own)
{
    if (edit->has_weight)
        STORE_RELAXED(&record->weight, (uint32_t)edit->terms.weight);
    if (edit->has_priority)
        STORE_RELAXED(&record->priority, (uint32_t)edit->terms.priority);
    for (int limit = 0; limit < SOCKET_LIMITS; limit++)
        if (edit->has_rate[limit])
            edit_socket_limit(record, limit, edit->terms.rate[limit], is_beside_own);
    for (int direction = UP; direction < DIRECTIONS; direction++)
        if (edit->has_own_rate[direction])
            job_set_own_rate(record, direction, edit->own_rate[direction], clock_now_ns());
}

void job_edit_apply(const struct job_edit *edit, const struct view *view)
{
    struct shared_page *page = view->pool->page;
    struct job_board *board = &page->pool_state.board;
    const struct shared_job *subject = job_edit_subject(edit, view);
    bool is_the_users = pool_kind_of(false, view->is_kept, view->cap.is_on) == POOL_OF_THE_USER;
    for (int limit = 0; limit < SOCKET_LIMITS && edit->pid == 0; limit++)
        for (int direction = UP; direction < DIRECTIONS && edit->has_rate[limit]; direction++)
            atomic_store(&board->rate[limit][direction], edit->terms.rate[limit][direction]);
    atomic_thread_fence(memory_order_seq_cst);
    // Not only the listed ones: a job may have just begun, or be in the middle of an exec.
    for (unsigned index = 1; index < job_count(board); index++) {
        struct job_record *record = &page->jobs[index];
        if (edit->pid == 0 || (subject && subject->id == atomic_load(&record->id)))
            edit_record(record, edit, edit->pid == 0 && is_the_users);
    }
}

void job_edit_set_burst(const struct view *view, struct burst burst)
{
    struct shared_page *page = view->pool->page;
    for (unsigned index = 1; index < job_count(&page->pool_state.board); index++)
        for (int limit = 0; limit < SOCKET_LIMITS; limit++)
            for (int direction = UP; direction < DIRECTIONS; direction++)
                rate_source_set_burst(&page->jobs[index].socket_limits[limit][direction], burst);
}

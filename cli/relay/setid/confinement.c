#include "cli/relay/setid/confinement.h"

#include <errno.h>
#include <linux/capability.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "cli/sys/process.h"
#include "cli/sys/surroundings.h"
#include "core/base/base.h"

// Once a mark could not be set, nobody is known to be without one.
static bool all_are_marked;

// 32-bit programs take anything larger for "unlimited".
static rlim_t least_unmarked(void)
{
    struct rlimit own = {0};
    getrlimit(RLIMIT_LOCKS, &own);
    return (rlim_t)min_u64(own.rlim_max, INT32_MAX);
}

bool confinement_is_marked(pid_t thread)
{
    struct rlimit limit;
    return all_are_marked || !process_limit(thread, RLIMIT_LOCKS, NULL, &limit) ||
           limit.rlim_max < least_unmarked();
}

// The limit is only ever lowered, so a thread that races with this gains nothing.
void confinement_mark(pid_t thread)
{
    struct rlimit limit = {0};
    rlim_t least = least_unmarked();
    bool is_known = process_limit(thread, RLIMIT_LOCKS, NULL, &limit);
    if (is_known && limit.rlim_max < least)
        return;
    limit = (struct rlimit){min_u64(limit.rlim_cur, least - 1), least - 1};
    if (least == 0 || (!process_limit(thread, RLIMIT_LOCKS, &limit, NULL) && errno != ESRCH))
        all_are_marked = true;
}

// Whoever can raise a hard limit can erase the mark.
static bool may_raise_limits(pid_t thread)
{
    return process_status_number(thread, "\nCapPrm:", 16) >> CAP_SYS_RESOURCE & 1;
}

static uint64_t count_filters(pid_t thread)
{
    return process_status_number(thread, "\nSeccomp_filters:", 10);
}

// Root's runner can become any user. With CAP_SYS_RESOURCE a process of the job could have erased a
// mark before it became that user.
static bool can_take_on(const char *ours, const char *theirs)
{
    return strcmp(ours, theirs) == 0 ||
           (geteuid() == 0 && !may_raise_limits(getpid()) &&
            strcmp(surroundings_past_identity(ours), surroundings_past_identity(theirs)) == 0);
}

enum confinement confinement_of(pid_t thread, char rights[SURROUNDINGS_SIZE])
{
    static char ours[SURROUNDINGS_SIZE];
    if (!surroundings_of_rights(getpid(), ours) || !surroundings_of_rights(thread, rights))
        return CONFINED_OTHERWISE;
    if (all_are_marked || !process_limit(thread, RLIMIT_LOCKS, NULL, &(struct rlimit){0}))
        return CONFINED_OTHERWISE;
    if (confinement_is_marked(thread) || count_filters(thread) != count_filters(getpid()) + 1)
        return CONFINED_BY_CHOICE;
    return !may_raise_limits(thread) && can_take_on(ours, rights) ? CONFINED_AS_RELAY
                                                                  : CONFINED_OTHERWISE;
}

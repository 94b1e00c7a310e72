#include "cli/relay/setid/confinement.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/relay/process.h"
#include "cli/relay/sockets.h"
#include "core/base/base.h"

// Room for a status with thousands of groups.
#define FILE_BYTES_MAX 65536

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
    return all_are_marked || prlimit(thread, RLIMIT_LOCKS, NULL, &limit) != 0 ||
           limit.rlim_max < least_unmarked();
}

// The limit is only ever lowered, so a thread that races with this gains nothing.
void confinement_mark(pid_t thread)
{
    struct rlimit limit = {0};
    rlim_t least = least_unmarked();
    bool is_known = prlimit(thread, RLIMIT_LOCKS, NULL, &limit) == 0;
    if (is_known && limit.rlim_max < least)
        return;
    limit = (struct rlimit){min_u64(limit.rlim_cur, least - 1), least - 1};
    if (least == 0 || (prlimit(thread, RLIMIT_LOCKS, &limit, NULL) != 0 && errno != ESRCH))
        all_are_marked = true;
}

// False unless it has read the whole file.
static bool read_whole(pid_t thread, const char *name, char text[FILE_BYTES_MAX])
{
    int fd = process_open(thread, name, O_RDONLY);
    ssize_t length = fd < 0 ? -1 : read(fd, text, FILE_BYTES_MAX - 1);
    close_and_clear(&fd);
    text[max_i64(length, 0)] = '\0';
    return length >= 0 && length < FILE_BYTES_MAX - 1;
}

// The kernel escapes a newline in the process's name, so no name can pose as a field.
static bool have_same_field(const char *ours, const char *theirs, const char *label)
{
    ours = strstr(ours, label);
    theirs = strstr(theirs, label);
    return ours && theirs && strncmp(ours, theirs, strcspn(ours + 1, "\n") + 2) == 0;
}

static long count_filters(const char *status)
{
    static const char label[] = "\nSeccomp_filters:";
    const char *field = strstr(status, label);
    return field ? strtol(field + strlen(label), NULL, 10) : -1;
}

// Whoever can raise a hard limit can erase the mark.
static bool may_raise_limits(const char *status)
{
    static const char label[] = "\nCapPrm:";
    const char *field = strstr(status, label);
    return !field || (strtoull(field + strlen(label), NULL, 16) >> CAP_SYS_RESOURCE & 1);
}

static bool has_same_root(pid_t thread)
{
    char path[PROCESS_PATH_SIZE];
    char root[2];
    // Within one mount namespace, a root of its own reads as a longer path.
    return readlink(process_path(path, thread, "root"), root, sizeof root) == 1;
}

static bool has_same_namespaces(pid_t thread)
{
    static const char *const kinds[] = {
        "ns/user", "ns/mnt",    "ns/pid",  "ns/pid_for_children", "ns/net", "ns/ipc",
        "ns/uts",  "ns/cgroup", "ns/time", "ns/time_for_children"};
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (process_shares(thread, kinds[i]) != 1)
            return false;
    return has_same_root(thread);
}

enum confinement confinement_of(pid_t thread)
{
    static const char *const fields[] = {"\nUid:",    "\nGid:",    "\nGroups:", "\nCapInh:",
                                         "\nCapPrm:", "\nCapEff:", "\nCapBnd:", "\nCapAmb:"};
    static const char *const labels[] = {"attr/current", "attr/exec", "attr/apparmor/current"};
    static char ours[FILE_BYTES_MAX];
    static char theirs[FILE_BYTES_MAX];
    if (!read_whole(getpid(), "status", ours) || !read_whole(thread, "status", theirs))
        return CONFINED_OTHERWISE;
    if (confinement_is_marked(thread) || count_filters(theirs) != count_filters(ours) + 1)
        return CONFINED_BY_CHOICE;
    if (may_raise_limits(theirs))
        return CONFINED_OTHERWISE;
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        if (!have_same_field(ours, theirs, fields[i]))
            return CONFINED_OTHERWISE;
    for (size_t i = 0; i < COUNT_OF(labels); i++)
        if (read_whole(getpid(), labels[i], ours) != read_whole(thread, labels[i], theirs) ||
            strcmp(ours, theirs) != 0)
            return CONFINED_OTHERWISE;
    return has_same_namespaces(thread) ? CONFINED_AS_RELAY : CONFINED_OTHERWISE;
}

#include "cli/relay/setid/state.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/keyctl.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cli/sys/credentials.h"
#include "cli/sys/process.h"
#include "cli/sys/sockets.h"
#include "cli/sys/surroundings.h"
#include "core/base/kernel_abi.h"

#define IOPRIO_OF_PROCESS 1
#define ASK_PERSONALITY 0xffffffff
#define CAPABILITY_BITS 64

bool confines_describe(pid_t process, struct confines *confines)
{
    bool is_known = true;
    memset(confines, 0, sizeof *confines);
    for (int resource = 0; resource < RLIM_NLIMITS; resource++)
        is_known &= process_limit(process, resource, NULL, &confines->limits[resource]);
    confines->niceness = getpriority(PRIO_PROCESS, (id_t)process);
    confines->scheduling_policy = sched_getscheduler(process);
    process_read_file(process, "cgroup", confines->cgroups, sizeof confines->cgroups);
    return is_known && process_read_file(process, "oom_score_adj", confines->oom_score,
                                         sizeof confines->oom_score);
}

static int keyring(int which)
{
    return (int)syscall(SYS_keyctl, KEYCTL_GET_KEYRING_ID, which, 0);
}

void state_describe(struct process_state *state)
{
    struct sched_param scheduling = {0};
    memset(state, 0, sizeof *state);
    sigprocmask(SIG_BLOCK, NULL, &state->blocked);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action;
        if (sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN)
            sigaddset(&state->ignored, number);
    }
    confines_describe(getpid(), &state->confines);
    sched_getaffinity(0, sizeof state->processors, &state->processors);
    sched_getparam(0, &scheduling);
    state->umask = (int)umask(0);
    umask((mode_t)state->umask);
    state->io_priority = (int)syscall(SYS_ioprio_get, IOPRIO_OF_PROCESS, 0);
    state->scheduling_priority = scheduling.sched_priority;
    state->personality = personality(ASK_PERSONALITY);
    state->secure_bits = prctl(PR_GET_SECUREBITS);
    state->refuses_writable_code = prctl(PR_GET_MDWE, 0, 0, 0, 0);
    state->has_no_huge_pages = prctl(PR_GET_THP_DISABLE, 0, 0, 0, 0);
    state->session_keyring = keyring(KEY_SPEC_SESSION_KEYRING);
}

// The caller may have moved itself, as podman does. That can be followed only where it is allowed.
static void join_cgroup(const struct process_state *state)
{
    static const char label[] = "0::";
    char *members = NULL;
    const char *end =
        state->confines.cgroups + strnlen(state->confines.cgroups, sizeof state->confines.cgroups);
    const char *line =
        memmem(state->confines.cgroups, end - state->confines.cgroups, label, strlen(label));
    const char *line_end = line ? memchr(line, '\n', end - line) : NULL;
    if (!line_end || asprintf(&members, "/sys/fs/cgroup%.*s/cgroup.procs",
                              (int)(line_end - line - strlen(label)), line + strlen(label)) < 0)
        return;
    int fd = open(members, O_WRONLY | O_CLOEXEC);
    dprintf(fd, "0");
    close_and_clear(&fd);
    free(members);
}

// A low limit on descriptors must not keep it from looking at itself, so that one comes last.
bool state_take_on(const struct process_state *state)
{
    static struct process_state now;
    const size_t start = offsetof(struct process_state, confines);
    join_cgroup(state);
    umask((mode_t)state->umask);
    setpriority(PRIO_PROCESS, 0, state->confines.niceness);
    syscall(SYS_ioprio_set, IOPRIO_OF_PROCESS, 0, state->io_priority);
    sched_setscheduler(0, state->confines.scheduling_policy,
                       &(struct sched_param){.sched_priority = state->scheduling_priority});
    sched_setaffinity(0, sizeof state->processors, &state->processors);
    personality((unsigned)state->personality);
    prctl(PR_SET_SECUREBITS, (long)state->secure_bits);
    prctl(PR_SET_THP_DISABLE, (long)(state->has_no_huge_pages & 1),
          (long)(state->has_no_huge_pages & ~1), 0, 0);
    if (state->refuses_writable_code > 0)
        prctl(PR_SET_MDWE, (long)state->refuses_writable_code, 0, 0, 0);
    state_describe(&now);
    for (int resource = 0; resource < RLIM_NLIMITS; resource++) {
        setrlimit(resource, &state->confines.limits[resource]);
        getrlimit(resource, &now.confines.limits[resource]);
    }
    return memcmp((const char *)state + start, (char *)&now + start, sizeof now - start) == 0;
}

void state_take_on_signals(const struct process_state *state)
{
    for (int number = 1; number < NSIG; number++)
        signal(number, sigismember(&state->ignored, number) == 1 ? SIG_IGN : SIG_DFL);
    sigprocmask(SIG_SETMASK, &state->blocked, NULL);
}

// The numbers on one line of a status. Returns how many there are.
static size_t read_ids(const char *rights, const char *label, gid_t *ids, size_t room)
{
    size_t count = 0;
    char *at = strstr(rights, label) + strlen(label);
    while (*(at += strspn(at, " \t")) >= '0' && *at <= '9' && count < room)
        ids[count++] = (gid_t)strtoul(at, &at, 10);
    return count;
}

static uint64_t read_set(const char *rights, const char *label)
{
    return strtoull(strstr(rights, label) + strlen(label), NULL, 16);
}

static void take_on_identity(const char *rights)
{
    gid_t *groups = calloc(SURROUNDINGS_SIZE / 2, sizeof *groups);
    gid_t ids[3] = {0};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];
    if (groups)
        setgroups(read_ids(rights, "\nGroups:", groups, SURROUNDINGS_SIZE / 2), groups);
    free(groups);
    for (long bit = 0; bit < CAPABILITY_BITS; bit++) {
        if (!(read_set(rights, "\nCapBnd:") >> bit & 1))
            prctl(PR_CAPBSET_DROP, bit);
    }
    prctl(PR_SET_KEEPCAPS, 1L);
    read_ids(rights, "\nGid:", ids, 3);
    bool has_groups = setresgid(ids[0], ids[1], ids[2]) == 0;
    read_ids(rights, "\nUid:", ids, 3);
    if (!has_groups || setresuid(ids[0], ids[1], ids[2]) != 0)
        return;
    prctl(PR_SET_KEEPCAPS, 0L);
    for (int i = 0; i < _LINUX_CAPABILITY_U32S_3; i++)
        sets[i] =
            (struct __user_cap_data_struct){(uint32_t)(read_set(rights, "\nCapEff:") >> 32 * i),
                                            (uint32_t)(read_set(rights, "\nCapPrm:") >> 32 * i),
                                            (uint32_t)(read_set(rights, "\nCapInh:") >> 32 * i)};
    syscall(SYS_capset, &(struct __user_cap_header_struct){_LINUX_CAPABILITY_VERSION_3, 0}, sets);
}

bool state_take_on_rights(const char *rights)
{
    static char own[SURROUNDINGS_SIZE];
    if (surroundings_of_rights(getpid(), own) && strcmp(own, rights) == 0)
        return true;
    take_on_identity(rights);
    // Nothing shows whether the caller still had root's session keyring, if root has one.
    return surroundings_of_rights(getpid(), own) && strcmp(own, rights) == 0 &&
           keyring(KEY_SPEC_SESSION_KEYRING) == keyring(KEY_SPEC_USER_SESSION_KEYRING);
}

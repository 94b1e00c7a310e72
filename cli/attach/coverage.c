#include "cli/attach/coverage.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cli/attach/identity.h"
#include "cli/attach/payers.h"
#include "cli/launcher/launcher.h"
#include "cli/sys/clock.h"
#include "cli/sys/process.h"
#include "core/base/kernel_abi.h"

#define SURVEY_PAUSE_NS (250 * NS_PER_MS)
// A new cgroup is empty. Its process comes a moment later, perhaps with systemd's sockets.
#define SURVEYS_OF_NEW_CGROUP 4
#define DISTINCT_MAX 256

// Numbers without repeats, each with the first process that had it.
struct distinct {
    size_t count;
    uint64_t numbers[DISTINCT_MAX];
    pid_t pids[DISTINCT_MAX];
};

struct survey {
    size_t sockets;
    size_t cgroups_found;
    size_t refused;
    pid_t last_pid;
    bool last_pays;
    bool has_marked_listener;
    struct distinct cgroups, networks;
};

static struct attach_target *target;
static const struct hooks *hooks;
static char hooked[PATH_MAX]; // where the hooks belong
static uint64_t hooked_id;    // where they are
static struct survey survey;  // the latest
static int surveys_due;
static int64_t next_survey_ns;

static bool distinct_has(const struct distinct *set, uint64_t number)
{
    for (size_t i = 0; i < set->count; i++)
        if (set->numbers[i] == number)
            return true;
    return false;
}

static void distinct_add(struct distinct *set, uint64_t number, pid_t pid)
{
    if (set->count < DISTINCT_MAX && !distinct_has(set, number)) {
        set->numbers[set->count] = number;
        set->pids[set->count++] = pid;
    }
}

static void include_cgroup(const char *path)
{
    if (hooked[0] == '\0')
        snprintf(hooked, sizeof hooked, "%s", path);
    cgroup_widen(hooked, path);
}

static void include_process(pid_t pid)
{
    char path[PATH_MAX];
    if (cgroup_of_process(pid, path))
        include_cgroup(path);
}

static bool is_self_or_ancestor(pid_t pid)
{
    pid_t own = getpid();
    while (own != 0 && own != pid)
        own = process_parent(own);
    return own != 0;
}

// A process whose first thread has ended looks like a zombie. Each thread is a link of task/.
static bool has_ended(pid_t pid)
{
    char path[PROCESS_PATH_SIZE];
    struct stat threads;
    return stat(process_path(path, pid, ".."), &threads) != 0 ||
           (process_state(pid) == 'Z' && threads.st_nlink <= 3);
}

// The kernel adds later children itself. This command and its sudo may be among the descendants,
// and would keep the target from ever ending.
static void list_tree(pid_t pid, void *context)
{
    __u32 key = (__u32)pid;
    if (pid == target->pid || !is_self_or_ancestor(pid))
        bpf_map_update_elem(hooks->processes, &key, &key, BPF_ANY);
    if (has_ended(pid))
        bpf_map_delete_elem(hooks->processes, &key);
    include_process(pid);
    if (pid != getpid())
        process_each_child(pid, list_tree, context);
}

static void add_port(__u8 ports[PORTS / CHAR_BIT], unsigned port)
{
    ports[port / CHAR_BIT] |= 1U << port % CHAR_BIT;
}

// Whoever limits a whole machine must still be able to log in and undo that, and the machine must
// keep its address.
static void keep_lifeline(unsigned port)
{
    add_port(hooks->control->lifeline_ports, port);
}

// False if the kernel will not hand the socket over. One that has been closed is no failure.
static bool mark(const struct held_socket *socket)
{
    struct stat status;
    int pidfd = (int)syscall(SYS_pidfd_open, socket->pid, 0);
    int copy = pidfd >= 0 ? (int)syscall(SYS_pidfd_getfd, pidfd, socket->fd, 0) : -1;
    bool is_refused = copy < 0 && errno != ESRCH && errno != EBADF;
    if (copy >= 0 && fstat(copy, &status) == 0 && status.st_ino == socket->inode)
        bpf_map_update_elem(hooks->sockets, &copy, &(struct socket_state){.owner = socket->pid},
                            BPF_NOEXIST);
    close(copy);
    close(pidfd);
    return !is_refused;
}

static void note_process(pid_t pid)
{
    char path[PROCESS_PATH_SIZE];
    struct stat network;
    survey.last_pid = pid;
    survey.last_pays = payers_check(pid);
    if (stat(process_path(path, pid, "ns/net"), &network) == 0)
        distinct_add(&survey.networks, network.st_ino, pid);
}

// A socket that was made in the target's cgroup needs a mark only to tell whose it is.
static void note_socket(const struct held_socket *socket, void *context)
{
    (void)context;
    survey.sockets++;
    distinct_add(&survey.cgroups, socket->cgroup, 0);
    if ((pid_t)socket->pid != survey.last_pid)
        note_process((pid_t)socket->pid);
    if (!socket->is_in_scope || survey.last_pays)
        survey.refused += !mark(socket) && !socket->is_in_scope;
    if (!socket->is_in_scope && socket->is_listener) {
        add_port(hooks->control->marked_listeners, socket->local_port);
        survey.has_marked_listener = true;
    }
    if (target->kind == TARGET_MACHINE && socket->local_port &&
        program_serves_logins(socket->program))
        keep_lifeline(socket->local_port);
}

static void include_if_used(const char *path, uint64_t id, void *context)
{
    (void)context;
    if (distinct_has(&survey.cgroups, id)) {
        survey.cgroups_found++;
        include_cgroup(path);
    }
}

// Returns whether they moved.
static bool move_hooks(void)
{
    uint64_t id = hooked[0] != '\0' ? cgroup_id(hooked) : 0;
    if (id == 0 || id == hooked_id || !hooks_attach(hooked))
        return false;
    hooked_id = id;
    say(LEVEL_DEBUG, "hooked into cgroup %s", plain(hooked));
    return true;
}

// A socket outlives the cgroup in which it was made, and is then seen from the root alone.
static void survey_once(void)
{
    survey = (struct survey){0};
    memset(hooks->control->marked_listeners, 0, sizeof hooks->control->marked_listeners);
    hooks_each_socket(note_socket, NULL);
    if (survey.sockets > 0 && strcmp(hooked, "/") != 0)
        cgroup_each(include_if_used, NULL);
    if (survey.cgroups_found < survey.cgroups.count || survey.cgroups.count == DISTINCT_MAX)
        include_cgroup("/");
    for (size_t i = 0; i < survey.networks.count; i++)
        hooks_steer_connections(survey.networks.pids[i]);
}

// A second look finds what was made or accepted during the first.
static size_t survey_sockets(void)
{
    identity_raise();
    survey_once();
    for (bool again = survey.has_marked_listener; move_hooks() || again; again = false)
        survey_once();
    identity_lower();
    if (survey.refused > 0)
        say(LEVEL_WARN,
            "%zu open sockets of %s are not limited, because even root may not trace it here; "
            "attach its unit or cgroup instead",
            survey.refused, target_label(target));
    return survey.sockets;
}

// Returns whether it is a new one.
static bool follow_scope(void)
{
    uint64_t id = target_scope(target, identity_user());
    if (id == 0 || id == hooks->control->scope)
        return false;
    hooks->control->scope = id;
    include_cgroup(target->cgroup);
    return true;
}

size_t coverage_start(struct attach_target *chosen, const struct hooks *loaded)
{
    static const unsigned ssh_and_dhcp[] = {22, 68, 546};
    target = chosen;
    hooks = loaded;
    hooks->control->is_machine = target->kind == TARGET_MACHINE;
    for (size_t i = 0; target->kind == TARGET_MACHINE && i < COUNT_OF(ssh_and_dhcp); i++)
        keep_lifeline(ssh_and_dhcp[i]);
    if (target->kind == TARGET_PROCESS)
        list_tree(target->pid, NULL);
    follow_scope();
    return survey_sockets();
}

void coverage_note(const struct question *question)
{
    if (question->kind == QUESTION_NEW_CGROUP && follow_scope()) {
        say(LEVEL_INFO, "%s has started, and is limited", target_label(target));
        surveys_due = SURVEYS_OF_NEW_CGROUP;
        next_survey_ns = 0;
    } else if (question->kind == QUESTION_MOVED && target->kind != TARGET_MACHINE) {
        include_process((pid_t)question->pid);
        surveys_due += surveys_due == 0;
        if (cgroup_id(hooked) != hooked_id)
            next_survey_ns = 0;
    }
}

bool coverage_tend(int64_t now_ns)
{
    if (surveys_due > 0 && now_ns >= next_survey_ns) {
        surveys_due--;
        survey_sockets();
        next_survey_ns = clock_now_ns() + SURVEY_PAUSE_NS;
    }
    return target->kind != TARGET_PROCESS ||
           bpf_map_get_next_key(hooks->processes, NULL, &(__u32){0}) == 0;
}

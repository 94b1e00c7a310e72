#include "cli/attach/target.h"

#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/launcher/launcher.h"
#include "cli/sys/process.h"
#include "core/base/file_name.h"

#define FIRST_PID_NAMESPACE_INODE 0xEFFFFFFCU
#define KINDS "give a process's number, a systemd unit, a cgroup's path or machine"

static void find_process(struct attach_target *target, const char *typed)
{
    unsigned number = 0;
    struct stat space;
    target->kind = TARGET_PROCESS;
    if (span_to_unsigned(span_of(typed), INT_MAX, &number))
        target->pid = process_of((pid_t)number);
    if (target->pid == 0)
        fail("--attach: there is no process %s", plain(typed));
    if (stat("/proc/self/ns/pid", &space) == 0 && space.st_ino != FIRST_PID_NAMESPACE_INODE)
        fail("--attach: in a container the kernel knows process %s by another number; attach "
             "from the host, or name a cgroup",
             typed);
    process_name(target->pid, target->name, sizeof target->name);
}

// Either as /proc/PID/cgroup has it, or with the mount point before it.
static void find_cgroup(struct attach_target *target, const char *typed)
{
    char resolved[PATH_MAX];
    size_t prefix = strlen(cgroup_mount());
    target->kind = TARGET_CGROUP;
    char *guesses[] = {formatted("%s", typed), formatted("%s/%s", cgroup_mount(), typed)};
    for (size_t i = 0; i < COUNT_OF(guesses); i++) {
        if (target->cgroup[0] == '\0' && realpath(guesses[i], resolved) != NULL &&
            strncmp(resolved, cgroup_mount(), prefix) == 0 && strchr("/", resolved[prefix]))
            snprintf(target->cgroup, PATH_MAX, "%s", resolved[prefix] ? resolved + prefix : "/");
        free(guesses[i]);
    }
    if (target->cgroup[0] == '\0' || cgroup_id(target->cgroup) == 0)
        fail("--attach: there is no cgroup %s in %s", quoted(typed), cgroup_mount());
    snprintf(target->name, sizeof target->name, "%.255s", file_name(target->cgroup));
}

struct unit_search {
    struct attach_target *target;
    char own[32]; // what the path of one of the user's units holds
    size_t best;  // the lower the better
};

// The system's unit beats the user's own, and that beats a container's. Other users' do not count.
static void consider_cgroup(const char *path, uint64_t id, void *context)
{
    struct unit_search *search = context;
    const char *name = file_name(path);
    const char *manager = strstr(path, "/user@");
    (void)id;
    if (strcmp(name, search->target->name) != 0 ||
        (manager != NULL && manager + 1 != name && strstr(path, search->own) == NULL))
        return;
    size_t rank = strlen(path);
    char *parent = formatted("%.*s", (int)(name - path), path);
    if (strstr(parent, ".scope/") != NULL || (manager == NULL && strstr(parent, ".service/")))
        rank = SIZE_MAX; // of a container's own systemd
    free(parent);
    if (rank < search->best) {
        search->best = rank;
        snprintf(search->target->cgroup, PATH_MAX, "%s", path);
    }
}

static bool search_for_unit(struct attach_target *target, uid_t user)
{
    struct unit_search search = {.target = target, .best = SIZE_MAX};
    snprintf(search.own, sizeof search.own, "/user@%u.service/", user);
    cgroup_each(consider_cgroup, &search);
    return search.best != SIZE_MAX;
}

// Whether systemd has such a unit, running or not. An alias becomes the unit's own name.
static bool ask_systemd(char name[NAME_MAX + 1])
{
    char *command[] = {"systemctl", "show", "--property=Id,LoadState", "--", name, NULL};
    char answer[2 * NAME_MAX] = "\n";
    posix_spawn_file_actions_t actions;
    int ends[2];
    pid_t child;
    if (pipe2(ends, O_CLOEXEC) != 0)
        return false;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    if (posix_spawnp(&child, command[0], &actions, NULL, command, environ) == 0)
        waitpid(child, NULL, 0);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    bool has_answer = read(ends[0], answer + 1, sizeof answer - 2) > 0;
    close(ends[0]);
    const char *id = strstr(answer, "\nId=");
    if (!has_answer || id == NULL || strstr(answer, "\nLoadState=loaded\n") == NULL)
        return false;
    snprintf(name, NAME_MAX + 1, "%.*s", (int)strcspn(id + 4, "\n"), id + 4);
    return true;
}

static void find_unit(struct attach_target *target, const char *typed, uid_t user)
{
    target->kind = TARGET_UNIT;
    snprintf(target->name, sizeof target->name, "%s%s", typed,
             cgroup_name_is_unit(span_of(typed)) ? "" : ".service");
    if (!search_for_unit(target, user) && !ask_systemd(target->name))
        fail("--attach: there is no unit %s; " KINDS, quoted(target->name));
}

void target_find(struct attach_target *target, const char *spaced, uid_t user)
{
    struct span word = span_trim(span_of(spaced));
    char *typed = formatted("%.*s", (int)word.length, word.data);
    size_t digits = strspn(typed, "0123456789");
    if (cgroup_mount() == NULL)
        fail("--attach needs cgroups of version 2, and none are mounted");
    if (typed[0] == '\0')
        fail("--attach is empty; " KINDS);
    if (digits > 0 && typed[strspn(typed, "0123456789 ,\n")] == '\0' && typed[digits] != '\0')
        fail("--attach takes one process, and %s names several; give their parent, or attach each "
             "with the same --pool",
             quoted(typed));
    if (typed[digits] == '\0')
        find_process(target, typed);
    else if (strchr(typed, '/') != NULL)
        find_cgroup(target, typed);
    else if (!span_is(word, "machine"))
        find_unit(target, typed, user);
    if (span_is(word, "machine") || strcmp(target->cgroup, "/") == 0)
        *target = (struct attach_target){.kind = TARGET_MACHINE, .name = "machine", .cgroup = "/"};
    free(typed);
}

uint64_t target_scope(struct attach_target *target, uid_t user)
{
    uint64_t id = target->cgroup[0] != '\0' ? cgroup_id(target->cgroup) : 0;
    if (id == 0 && target->kind == TARGET_UNIT && search_for_unit(target, user))
        id = cgroup_id(target->cgroup);
    return id;
}

const char *target_label(const struct attach_target *target)
{
    static char label[LOG_LINE_MAX];
    if (target->kind == TARGET_PROCESS)
        snprintf(label, sizeof label, "process %d (%.100s)", target->pid, plain(target->name));
    else if (target->kind == TARGET_CGROUP)
        snprintf(label, sizeof label, "cgroup %.200s", plain(target->cgroup));
    else
        snprintf(label, sizeof label, "%.200s",
                 target->kind == TARGET_UNIT ? plain(target->name) : "this machine");
    return label;
}

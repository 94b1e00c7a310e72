// Commands that run as root. What sudo starts is beyond an ordinary user's limit, so the launcher
// has to come after it, and --user leads back to the user's pool.
#include <errno.h>
#include <grp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/launcher/launcher.h"
#include "cli/sys/sudo_line.h"
#include "cli/sys/user_identity.h"
#include "core/base/file_name.h"
#include "core/membership/cap_saver.h"
#include "core/os/helper.h"

#define QUOTED_BYTE_MAX 10

static void print_word(const char *word)
{
    size_t size = (strlen(word) + 1) * QUOTED_BYTE_MAX;
    char *buffer = zeroed_once(NULL, size);
    struct text line = text_in(buffer, size);
    sudo_line_add(&line, word);
    fputs(buffer, stderr);
    free(buffer);
}

static void print_flag(const char *flag, const char *value)
{
    fprintf(stderr, " --%s", flag);
    print_word(value);
}

static void print_launcher(bool names_pool)
{
    char path[PATH_MAX];
    struct user_identity account;
    library_find_launcher(path);
    print_word(path);
    if (names_pool && user_identity_find(formatted("%u", (unsigned)geteuid()), &account))
        print_flag("user", account.name);
}

// Root has neither this user's variables nor their profiles, so all that is in force becomes a
// flag.
static void print_settings(const struct job *job)
{
    char *buffer = zeroed_once(NULL, POLICY_TEXT_MAX + 1);
    for (size_t i = 0; i < job->cap_count; i++) {
        print_launcher(true);
        for (enum setting_id id = 0; id < SETTING_COUNT; id++)
            if (job->cap_flags[i].variable[id] != NULL)
                print_flag(setting_table[id].flag, job->cap_flags[i].variable[id]);
    }
    print_launcher(job->settings.pool[0] != '\0');
    for (enum setting_id id = 0; id < SETTING_COUNT; id++) {
        struct text value = text_in(buffer, POLICY_TEXT_MAX + 1);
        const struct raw_settings *raw = &job->options.raw;
        if (setting_is(id, IS_FIXED_RATE)) {
            if (job->settings.given[id])
                print_flag(setting_table[id].flag, raw_in_force(raw, id));
        } else if (id != SETTING_DISABLE &&
                   settings_export(&job->settings, &job->options.raw, id, &value))
            print_flag(setting_table[id].flag, buffer);
    }
    free(buffer);
    if (job->options.summary != NULL)
        print_flag("summary", job->options.summary);
    if (job->options.progress)
        print_word("--progress");
}

// The tool's own flags and variables work as before when root runs it a second time.
void privilege_refuse_sudo(const struct job *job)
{
    char *const *command = job->options.command;
    const char *tool = file_name(command[0]);
    if (geteuid() == 0 ||
        (strcmp(tool, "sudo") != 0 && strcmp(tool, "doas") != 0 && strcmp(tool, "pkexec") != 0))
        return;
    complain("what %s starts cannot be limited from in front of it; run this instead:", tool);
    fputs("   ", stderr);
    print_word(command[0]);
    print_settings(job);
    bool has_flags = command[1] == NULL || command[1][0] == '-' || strchr(command[1], '=') != NULL;
    for (char *const *word = has_flags ? command : command + 1; *word != NULL; word++)
        print_word(*word);
    fputc('\n', stderr);
    exit(EXIT_BAD_SETTING);
}

static struct user_identity account_of(const char *typed)
{
    struct user_identity account;
    if (!user_identity_find(typed, &account))
        fail("--user: there is no user %s", quoted(typed));
    return account;
}

static void become(const struct user_identity *account, bool is_for_good)
{
    if (!user_identity_take(account, is_for_good))
        fail("only root can use the pools of %s: %s", quoted(account->name), strerror(errno));
}

void privilege_become_user(const char *typed)
{
    struct user_identity account = account_of(typed);
    if (account.user == geteuid())
        return;
    become(&account, true);
    unsetenv("HOME");
}

// Only the user's own processes write the user's files.
static void start_savers(const struct job *job, const struct user_identity *account, char **argv)
{
    pid_t child = library_is_loaded() ? fork() : helper_fork();
    if (child == 0) {
        if (setresgid(account->group, account->group, account->group) == 0 &&
            setresuid(account->user, account->user, account->user) == 0)
            cap_savers_start(&job->memberships, argv);
        _exit(0);
    }
    if (child > 0)
        waitpid(child, NULL, __WALL);
}

void privilege_join_as_user(struct job *job, void (*join)(struct job *job), char **argv)
{
    struct memberships *memberships = &job->memberships;
    struct user_identity account = account_of(job->options.user);
    uid_t user = geteuid();
    gid_t group = getegid();
    if (account.user == user) {
        join(job);
        return;
    }
    gid_t *groups = zeroed_once(NULL, NGROUPS_MAX * sizeof *groups);
    int group_count = getgroups(NGROUPS_MAX, groups);
    char *home = getenv("HOME") != NULL ? formatted("%s", getenv("HOME")) : NULL;
    unsigned first = memberships->count;
    become(&account, false);
    unsetenv("HOME");
    shared_home_find(&memberships->home, environ, memberships->now_ns);
    join(job);
    for (unsigned i = first; i < memberships->count; i++) {
        struct shared_pool *pool = &memberships->entries[i].pool;
        if (pool->page != NULL)
            shared_carry(pool);
        if (pool->page != NULL && pool->carried == 0)
            fail("--user needs a descriptor numbered %d or more, which ulimit -n does not allow",
                 CARRIED_FIRST);
    }
    start_savers(job, &account, argv);
    if (seteuid(user) != 0 || setegid(group) != 0 || group_count < 0 ||
        setgroups((size_t)group_count, groups) != 0 ||
        (home != NULL && setenv("HOME", home, 1) != 0))
        fail("cannot become root again: %s", strerror(errno));
    prctl(PR_SET_DUMPABLE, 1); // the kernel has cleared it for the change of user
    free(home);
    free(groups);
}

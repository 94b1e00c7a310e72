// bwthrottle: runs a command and its descendants under one pool.
#ifndef CLI_LAUNCHER_LAUNCHER_H
#define CLI_LAUNCHER_LAUNCHER_H

#include <limits.h>

#include "cli/relay/main/relay.h"
#include "cli/sys/flags.h"
#include "core/exec/preload.h"
#include "core/exec/program.h"
#include "core/membership/membership.h"

#define PROGRESS_TICK_MS 250

struct options {
    struct raw_settings raw;
    const char **profiles; // as typed, in order
    size_t profile_count;
    const char *user;
    const char *config;
    bool config_is_spent; // it was a pipe, and cannot be read again
    const char *summary;  // a path, "-" or NULL
    const char *attach;   // a target in place of a command, or NULL
    const char *scenario; // a path, or NULL
    bool progress;
    bool explain;
    const char *peer; // --explain's argument, or NULL
    char **command;   // empty if none was given
};

struct job {
    struct options options;
    struct settings settings;
    // Of pools that a profile names for their caps, and whose place another has taken.
    struct settings *caps[POOLS_MAX];
    struct raw_settings cap_flags[POOLS_MAX]; // what they were read from
    size_t cap_count;
    struct program program; // the command
    const char *path;       // its file, or NULL
    struct memberships memberships;
    struct membership *membership; // the launcher's own pool
    char library[PATH_MAX];        // for the preload engine
};

// options.c. It exits on an error, and after --help or --version.
void options_parse(struct options *options, char **argv);

// trickle.c: the launcher's own arguments for those of trickle. It exits as options_parse does.
char **trickle_translate(int argc, char **argv);

// profile.c. The first adds the profiles' values to the options, and exits on an error.
void profiles_apply(struct options *options);

// Before the settings are read: moves each cap that its profile's pool would lose into `job->caps`.
void profiles_keep_caps(struct job *job);

// After that. It exits if a cap in [default] would go to whichever pool is named.
void profiles_check_cap(const struct job *job);

// Fails with a message about the settings, which names a profile's line in place of its variable.
_Noreturn void profiles_refuse(const char *message);
// Where a setting or another key of a profile was given: "--rate", "BWTHROTTLE_RATE" or
// "FILE:3: [backup] rate". It lasts until the next call.
const char *setting_origin(int key);
void profiles_explain(const struct job *job);

// privilege.c. The first exits, with the line to run instead, if the command is sudo or the like.
void privilege_refuse_sudo(const struct job *job);

// For --user: calls `join` as that user, and keeps descriptors by which root's command reaches the
// pools that it adds.
void privilege_join_as_user(struct job *job, void (*join)(struct job *job), char **argv);

// For good, to look at their pools.
void privilege_become_user(const char *typed);

// explain_job.c
_Noreturn void explain_job(struct job *job);

// help.c
void help_print(const struct flag_table *flags);

// message.c
void messages_setup(const struct settings *settings);
__attribute__((format(printf, 2, 3))) void say(enum log_level level, const char *format, ...);
// On stderr, whatever the log settings.
__attribute__((format(printf, 1, 2))) void complain(const char *format, ...);
__attribute__((format(printf, 1, 2))) _Noreturn void fail(const char *format, ...);
// A user's string, fit for a terminal. It lasts until the next call.
const char *quoted(const char *string);
// Likewise, but whole, and without quotes unless it needs them.
const char *plain(const char *string);
// A new string. It exits if there is no memory.
__attribute__((format(printf, 1, 2))) char *formatted(const char *format, ...);
// `kept`, or for NULL new memory, likewise. For what is too large to be static: the launcher has to
// start under its command's limit on memory.
void *zeroed_once(void *kept, size_t size);
// Exits with 0, or with 125 if stdout could not be written.
_Noreturn void finish_output(void);

// advice.c: warnings about what was asked for.
void advise_on_settings(const struct job *job);
void advise_on_running_pool(const struct job *job, const struct shared_pool *pool);

// engine.c. Running returns the status from waitpid, unless this process became the command.
enum engine engine_choose(struct job *job);
int engine_run(struct job *job, enum engine engine);
struct relay_job engine_relay_job(struct job *job, int (*execute)(void *context));
// Whether steps with these settings may have one relay between them.
bool engine_shares_relay(const struct settings *settings);

// takeover.c: for HANDOVER_FLAG. It returns the status from waitpid, unless this process became the
// program.
int takeover_run(struct job *job, char **argv, bool restarted);

// For START_RELAY_FLAG.
int takeover_start_relay(struct job *job, char **argv);

// imports.c: whether the command, which loads the shim, is one that may start other programs.
bool command_starts_others(const struct job *job);

// job.c: what any job does first. Each exits on an error.
void job_read_settings(struct job *job);
void job_join_pools(struct job *job, char **argv);

// library.c
void library_find_launcher(char path[PATH_MAX]);
void library_find(char path[PATH_MAX]);
bool library_find_restart(char path[PATH_MAX]);
// `name` starts with a slash. `self` gets the launcher's own path.
bool library_find_helper(const char *name, char self[PATH_MAX], char path[PATH_MAX]);
bool library_is_loaded(void);
// The relay's own sockets must not pass through a shim, so this starts the launcher afresh.
_Noreturn void library_shed(char **argv);
// Undoes what that left in the environment, and says whether it happened.
bool library_was_shed(void);

// export.c: this process's environment, for the command to inherit.
void export_job_start(void);
void export_for_shim(const struct job *job, const struct door *door);
void export_for_relay(struct job *job);
// The same for a step that has neither settings nor pools of its own.
void export_for_step(enum program_kind kind);
// Keeps the shim from handing the program over again, or takes it away altogether.
void export_without_relay(const char *obstacle, bool without_shim);
void export_exemption(void);

// command.c. It returns only if the command cannot run, with the exit status.
int command_execute(char **command);
// Says why an exec of `name` failed, from errno, and returns that status.
int command_failure(const char *name);
// Runs `start` in a child, passes signals on and calls `tick`, unless that is NULL. Returns the
// status from waitpid.
int command_supervise(const char *program, int (*start)(void *context), void (*tick)(void *context),
                      void *context);
_Noreturn void command_end_like(int wait_status);

// summary.c. Each does nothing without --summary. The first exits if the file cannot be written.
void summary_open(const struct options *options);
// After the pools are joined, if any are.
void summary_start(struct job *job);
void summary_finish(struct job *job, int wait_status);
// After the pools are left: sees to a second line, for what the command has left running.
void summary_follow(struct job *job, int wait_status);

// progress.c. Unless the first returns true, the others do nothing.
bool progress_start(const struct job *job);
void progress_draw(void);
void progress_finish(void);

#endif

// What --attach names.
#ifndef CLI_ATTACH_TARGET_H
#define CLI_ATTACH_TARGET_H

#include "cli/sys/cgroup.h"

enum target_kind {
    TARGET_PROCESS,
    TARGET_UNIT,
    TARGET_CGROUP,
    TARGET_MACHINE,
};

struct attach_target {
    enum target_kind kind;
    pid_t pid;
    char name[NAME_MAX + 1]; // of the job: the program, the unit or the last part of the path
    char cgroup[PATH_MAX];   // "" for a process, and for a unit that has not run yet
};

// It exits if there is no such thing. Of users' units with one name, it takes that of `user`.
void target_find(struct attach_target *target, const char *typed, uid_t user);

// The id of its cgroup as of now, or 0. A unit's may have come to be, or have moved.
uint64_t target_scope(struct attach_target *target, uid_t user);

// For messages: "process 4711 (curl)". It lasts until the next call.
const char *target_label(const struct attach_target *target);

#endif

// The tree of cgroups, version 2. A path here starts at its root, as in /proc/PID/cgroup: "/",
// "/system.slice/ssh.service".
#ifndef CLI_SYS_CGROUP_H
#define CLI_SYS_CGROUP_H

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "core/base/span.h"

// Where the tree is mounted, or NULL.
const char *cgroup_mount(void);

// -1 with errno set.
int cgroup_open(const char *path);

// As the kernel names it in a socket. 0 if there is no such cgroup.
uint64_t cgroup_id(const char *path);

bool cgroup_of_process(pid_t pid, char path[PATH_MAX]);

// Visits each cgroup, parents first.
void cgroup_each(void (*visit)(const char *path, uint64_t id, void *context), void *context);

// Shortens `path` to the deepest cgroup that holds `other` too.
void cgroup_widen(char *path, const char *other);

// Whether the name ends as that of a systemd unit with processes does.
bool cgroup_name_is_unit(struct span name);

// The innermost unit in the path. It is empty if there is none.
struct span cgroup_unit(const char *path);

#endif

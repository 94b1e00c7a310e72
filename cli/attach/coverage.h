// Keeps the hooks where the target's sockets are: on the deepest cgroup that holds them all, so
// that the rest of the machine pays nothing.
#ifndef CLI_ATTACH_COVERAGE_H
#define CLI_ATTACH_COVERAGE_H

#include "cli/attach/hooks.h"
#include "cli/attach/target.h"

// Returns how many sockets the target holds. Both arguments must last.
size_t coverage_start(struct attach_target *target, const struct hooks *hooks);

// For QUESTION_MOVED and QUESTION_NEW_CGROUP.
void coverage_note(const struct question *question);

// False once a target that is a process has ended, with all its descendants.
bool coverage_tend(int64_t now_ns);

#endif

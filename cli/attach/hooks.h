// The programs in the kernel, and their maps. Nothing is pinned, so all of it goes with this
// process, however that ends.
#ifndef CLI_ATTACH_HOOKS_H
#define CLI_ATTACH_HOOKS_H

#include <stdbool.h>
#include <sys/types.h>

#include "cli/attach/control.h"

struct hooks {
    struct control *control;
    int sockets, processes, payers, classes; // the maps of those names
    int questions;                           // readable while there are any
};

// These need root, and exit if the kernel refuses. The first starts to follow forks and cgroups.
// `answer` is called from hooks_take_questions.
void hooks_load(struct hooks *hooks, void (*answer)(const struct question *question));
// Sees the sockets of this cgroup and those below it, in place of any other. False if it has gone.
bool hooks_attach(const char *cgroup);
// Visits each socket that a covered process holds.
void hooks_each_socket(void (*visit)(const struct held_socket *socket, void *context),
                       void *context);
// Steers the covered connections in the network namespace of that process, if the kernel can.
void hooks_steer_connections(pid_t pid);

void hooks_take_questions(void);
void hooks_answer(int map, const void *key, __u64 value);

// Visits what each peer has moved since the last call.
void hooks_take_peers(void (*visit)(const struct peer_key *key, const struct peer_bytes *moved));

// Full speed returns.
void hooks_detach(void);

#endif

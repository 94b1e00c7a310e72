// What sets a process apart from others of its job, as text that is equal where they are alike.
#ifndef CLI_SYS_SURROUNDINGS_H
#define CLI_SYS_SURROUNDINGS_H

#include <stdbool.h>
#include <sys/types.h>

// Room for thousands of groups.
#define SURROUNDINGS_SIZE 65536

// Each is false if the thread will not say.

// Its identity, which is the lines of its status for users, groups and capabilities; and then its
// security labels, login, namespaces and root.
bool surroundings_of_rights(pid_t thread, char text[SURROUNDINGS_SIZE]);
const char *surroundings_past_identity(const char *text);

// Those, and whatever else a relay passes on to the connections and programs that it serves: its
// sandbox, cgroup, priority and terminal.
bool surroundings_of(pid_t thread, char text[SURROUNDINGS_SIZE]);

#endif

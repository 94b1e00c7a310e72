// The set-uid and set-gid tools that any login session runs, and whose work is not on the network.
// Nothing limits them, but a warning about each would only bury those that matter.
#ifndef CORE_EXEC_LOCAL_TOOL_H
#define CORE_EXEC_LOCAL_TOOL_H

#include <stdbool.h>

// `argv` may be NULL. su or ssh-agent with a command is none, since that command escapes.
bool is_local_tool(const char *path, char *const *argv);

#endif

// A service manager knows the launcher as the service's main process, and by default listens to no
// other. So the job's NOTIFY_SOCKET leads to the launcher, which passes each notice on.
#ifndef CLI_STAND_IN_MANAGER_H
#define CLI_STAND_IN_MANAGER_H

#include "cli/stand_in/notice.h"

// Does nothing without NOTIFY_SOCKET. False with errno set.
bool manager_open(void);

// In the command's process: changes its environment.
void manager_introduce(pid_t launcher);

// Readable when a notice has come, or -1.
int manager_fd(void);

// The next notice, in which the launcher has taken the command's place as MAINPID.
bool manager_receive(struct notice *notice, pid_t command);

void manager_send(const struct notice *notice);

#endif

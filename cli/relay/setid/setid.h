// Set-uid programs under the relay.
//
// An ordinary user gets a filter only with no_new_privs, under which such a program would run
// without its privileges. So the filter stops exec too, and the program is started outside it:
//
//     caller --exec, diverted--> proxy --asks--> relay --> runner --> the program
//
// The proxy is the launcher's executable. It keeps the caller's number, sends all of the caller's
// state to the runner, and stands in for the program. The runner is forked by the relay or by a
// launcher that has stayed, whichever is in the job's session, so the program has the job's
// terminal.
//
// Only a caller that is confined exactly as the relay is gets there: see confinement.h.
#ifndef CLI_RELAY_SETID_SETID_H
#define CLI_RELAY_SETID_SETID_H

#include <limits.h>

#include "cli/relay/setid/state.h"
#include "cli/relay/trap/notification.h"
#include "cli/sys/surroundings.h"

// `to_launcher` points to the relay's end of their channel, or to -1 once the launcher is of no
// use.
void setid_open(const int *to_launcher);

// Whether the call is for the relay that owns the filter, and so for setid_serve.
bool setid_wants(const struct notification *notification);
int setid_serve(struct notification *notification);

// Before any call of the thread's is served. A process that has just changed its user cannot be
// inspected until after its exec, so only then can it be told what it has missed.
void setid_check_hidden_exec(pid_t thread);

// Whether this process was started as a proxy, and its life as one. Returns a status from waitpid.
bool proxy_is_self(void);
int proxy_run(char **argv);

// Forks a runner for the proxy at the other end of `socket`, which it closes.
// The order is what the relay has seen for itself: the caller's LD_PRELOAD can speak for the proxy.
struct runner_order {
    pid_t proxy, group;
    char path[PATH_MAX];
    struct confines confines;
    char rights[SURROUNDINGS_SIZE];
};
void runner_start(int socket, const struct runner_order *order);

#endif

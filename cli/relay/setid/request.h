// What a proxy tells its keeper. Over their channel go NOTE_DESCRIPTOR for each descriptor,
// NOTE_DIRECTORY, and NOTE_REQUEST with a file in memory: this struct, and then the program's path,
// its arguments and its environment.
#ifndef CLI_RELAY_SETID_REQUEST_H
#define CLI_RELAY_SETID_REQUEST_H

#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/types.h>

// The name of a TCP option, which a proxy asks of its channel. The last byte is the version.
#define PROXY_MARK 0x62777301

// A proxy knows itself by the path that it was started by: /proc/RELAY, and then this.
#define PROXY_PATH_END "/././exe"

#define IOPRIO_OF_PROCESS 1

struct request {
    pid_t proxy;
    pid_t group;
    mode_t umask;
    int niceness;
    int io_priority;
    int scheduling_policy;
    struct sched_param scheduling;
    sigset_t blocked, ignored;
    cpu_set_t processors;
    struct rlimit limits[RLIM_NLIMITS];
    size_t argument_count, variable_count;
};

#endif

// A rootless container has a network namespace of its own, whose only way out is a tap device. A
// helper such as slirp4netns or pasta holds that, and makes ordinary connections for it. Where the
// helper is in the job, the container is limited through those.
#ifndef CLI_RELAY_JOB_TUNNEL_H
#define CLI_RELAY_JOB_TUNNEL_H

#include <sys/types.h>

enum way_out {
    WAY_NONE,
    WAY_HELPER,
    WAY_OTHER,
};

// Of the thread's network namespace, by its routes.
enum way_out tunnel_way_out(pid_t thread);

#endif

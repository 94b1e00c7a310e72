// The proxies that the job's programs name, which `lan` and `loopback` must not match.
#ifndef CLI_RELAY_JOB_PROXIES_H
#define CLI_RELAY_JOB_PROXIES_H

#include <sys/types.h>

void proxies_learn_from(pid_t process);

#endif

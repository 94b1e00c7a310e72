// The relay's work for its steps. It is a member of the job's pools only while there is some, so
// that a pool ends with its job.
#ifndef CLI_RELAY_MAIN_SERVICE_H
#define CLI_RELAY_MAIN_SERVICE_H

#include "cli/relay/main/relay.h"

// As the relay starts.
void service_open(const struct relay_job *job);

// Before each step, and each stopped call. NULL, or what went wrong, with errno set.
const char *service_prepare(void);

// Whether bytes are still on their way.
bool service_is_busy(void);

// When service_advance is next due, unless there is an event.
int64_t service_next_ns(void);
void service_advance(void);

#endif

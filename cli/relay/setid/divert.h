// Changes which path a waiting exec will run.
//
// The path itself may be read-only, too short, or shared with a vfork parent. So a brief trace
// points the call's register at free room under the thread's stack. The kernel then makes the call
// again.
#ifndef CLI_RELAY_SETID_DIVERT_H
#define CLI_RELAY_SETID_DIVERT_H

#include "cli/relay/notification.h"

#define DIVERT_ROOM_BYTES 32

// `index` is the argument that is the path. Returns the room's address, or 0 on failure.
uint64_t divert_exec(const struct notification *notification, unsigned index);

#endif

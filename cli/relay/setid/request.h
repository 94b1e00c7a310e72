// What a proxy and the program's process tell each other, before that one execs:
//
//                                           <--   NOTE_FORKED, from the runner itself
//     NOTE_REQUEST, with a file in memory   -->   struct request, the arguments and variables
//                                           <--   NOTE_STARTED, or NOTE_REFUSED if it cannot be
//                                                 as the proxy is
//     NOTE_DESCRIPTOR for each, and then
//     NOTE_GO                               -->
#ifndef CLI_RELAY_SETID_REQUEST_H
#define CLI_RELAY_SETID_REQUEST_H

#include <stdbool.h>
#include <stddef.h>

#include "cli/relay/setid/state.h"

// The name of a TCP option, which a proxy asks of its channel. The last byte is the version.
#define PROXY_MARK 0x62777302

// What it gives as that option's value.
enum proxy_word {
    PROXY_ASKS,
    PROXY_STARTS,
    PROXY_GIVES_UP,
};

// A proxy knows itself by the path that it was started by: this, and a number.
#define PROXY_PATH_START "/proc/self/././fd/"

struct request {
    struct process_state state;
    size_t argument_count, variable_count;
};

#endif

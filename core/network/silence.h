// When a TCP socket gives up on a peer that has fallen silent, as Linux decides it.
#ifndef CORE_NETWORK_SILENCE_H
#define CORE_NETWORK_SILENCE_H

#include "core/base/limit.h"

// The socket's options.
struct patience {
    int64_t user_timeout_ns; // or 0
    bool keeps_alive;
    int64_t idle_ns;
    int64_t interval_ns;
    int64_t probes;
};

struct silence {
    int64_t heard_ns; // the latest bytes from the peer
    int64_t began_ns; // since when nothing gets through
    int64_t sent_ns;  // the first bytes that nobody has acknowledged, or NEVER_NS
};

// NEVER_NS for a socket that has asked for no timeout.
int64_t silence_deadline_ns(const struct silence *silence, const struct patience *patience);

#endif

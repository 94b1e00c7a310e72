// What latency and loss do to a stream: a model of a Linux sender, with CUBIC, RACK and tail loss
// probes.
//
// It sends in rounds of one window for each round trip. A lost segment arrives late, by as long as
// its repair would take, and the window shrinks. No byte is ever dropped.
#ifndef CORE_NETWORK_TCP_MODEL_H
#define CORE_NETWORK_TCP_MODEL_H

#include "core/network/conditions.h"

#define SEGMENT_PAYLOAD_BYTES 1448

struct tcp_model {
    enum direction way; // of its segments
    struct dice dice;
    int64_t path_rtt_ns; // of the real connection; its owner sets it
    uint64_t segments;   // sent so far

    // Windows are in segments.
    double window;
    double threshold;   // slow start ends here
    double peak;        // from which it last fell
    double reno_window; // CUBIC is never slower than this
    int64_t growth_ns;  // how long it has been growing since
    int64_t plateau_ns; // when it will be back at the peak
    bool is_recovering; // this round repairs the last, and earns no growth

    int64_t round_end_ns;
    unsigned round_segments;
    unsigned first_loss; // its place in the round, from 1; or 0
    unsigned round_losses;
    bool has_timed_out;
};

// What becomes of a segment.
struct fate {
    int64_t stall_ns;
    bool awaits_timer; // it is lost, and nothing follows to show that
};

void tcp_model_init(struct tcp_model *model, enum direction way, struct dice dice);

int64_t tcp_model_rtt_ns(const struct tcp_model *model, const struct conditions *conditions);

// How long it waits for an acknowledgement before it has backed off.
int64_t tcp_model_timeout_ns(const struct tcp_model *model, const struct conditions *conditions);

// How many segments may be sent now. With none, `round_end_ns` says when to ask again.
unsigned tcp_model_room(struct tcp_model *model, const struct conditions *conditions,
                        int64_t now_ns);

// Sends one that there is room for. `followers` more are ready to go after it.
struct fate tcp_model_send(struct tcp_model *model, const struct conditions *conditions,
                           int64_t now_ns, uint64_t followers);

// How long a connect takes, with the waits for SYNs that are lost. Some must get through.
int64_t tcp_model_handshake_ns(const struct conditions *conditions, struct dice dice);

#endif

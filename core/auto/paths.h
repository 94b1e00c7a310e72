// The peers that a job talks to, each with the round trip that it has when no queue is in the way.
//
// Any member adds samples, and whoever makes a step sums them up. Nothing here waits: a sample that
// races with a step counts in the next, or is lost.
#ifndef CORE_AUTO_PATHS_H
#define CORE_AUTO_PATHS_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#define PATHS_MAX 16
#define PATH_IN_USE_BYTES 1000 // a keep-alive does not put its peer in use
#define PATH_LAN_US 2000       // a peer with a shorter round trip is on this side of the link

// From hashes of the two addresses. Its own part is never 0.
#define PATH_KEY(own, peer) (((uint32_t)(own) % 1021 + 1) << 22 | (uint32_t)(peer) % 4194301)
#define PATH_OWN_PART(key) ((key) >> 22)

// Only the farthest peers in use are listened to, since the others do not cross their bottleneck.
enum reach {
    REACH_NONE,
    REACH_HOST,
    REACH_LAN,
    REACH_FAR,
    REACHES,
};

// What one connection has shown since it was last looked at.
struct path_sample {
    uint32_t key;                 // from PATH_KEY
    uint32_t round_trip_us;       // 0 if there is no fresh one
    uint32_t least_round_trip_us; // the connection's shortest ever, or 0
    uint32_t bytes;               // that crossed the network
    int32_t backlog_change;       // bytes that the program has moved, less `bytes`
    uint32_t unacknowledged;      // of an upload
    uint32_t unsent;              // of those, what is waiting for room in the congestion window
    uint32_t slack_us;            // by how much a late acknowledgement may have lengthened the trip
    bool is_borrowed;             // the connection is not the job's, and has no bytes
    bool is_doubtful;             // the kernel may have kept an old round trip
    bool is_loopback;
    bool has_loss;
};

// Part of the shared pool's stored layout, like all below. A round trip of 0 is none.
struct auto_path {
    _Atomic uint32_t key;
    _Atomic uint32_t base_us[2]; // the shortest in this era, and in the one before
    _Atomic uint32_t fresh_us;   // the shortest since the last step
    _Atomic uint32_t last_us;    // the one that was before it
    _Atomic uint32_t reach;
};

struct paths {
    _Atomic uint32_t unacknowledged, unsent, borrowed; // of the samples since the last step
    struct auto_path entries[PATHS_MAX];
    _Atomic uint32_t next_entry;
    _Atomic uint32_t era_ms;
    _Atomic uint32_t delay_us; // the last verdict's
    _Atomic int32_t backlog_change;
    _Atomic uint32_t has_moved;
    _Atomic uint32_t trusted_ms;            // for how much longer a doubtful sample is overruled
    _Atomic uint32_t far_bytes, near_bytes; // fading sums: of the farthest in use, and of the rest
    struct reach_tally {
        _Atomic uint32_t most_bytes;  // of one sample since the last step
        _Atomic uint32_t usual_bytes; // an average of those
        _Atomic uint32_t losses;
        _Atomic uint32_t in_use_ms; // for how much longer
    } tally[REACHES];
};

struct verdict {
    enum reach reach; // the farthest in use
    bool has_moved;   // a far peer was reached from an address that is new
    bool is_fresh;    // else there is no round trip, and no delay
    uint32_t round_trip_us;
    uint32_t delay_us;
    int32_t backlog_change;
    uint32_t unacknowledged, unsent;
    bool has_loss;
    bool is_borrowed;
    bool is_pressing;  // those peers take about as much as nearer ones
    uint32_t leftover; // thousandths of the bytes: what nearer peers took because those did not
};

uint32_t paths_key(const uint8_t own_address[16], const uint8_t peer_address[16]);

void paths_add(struct paths *paths, const struct path_sample *sample);

// Loopback peers have moved that much without using the rate.
void paths_discount(struct paths *paths, uint64_t bytes);

// Sums up the samples since the last call, and forgets them.
struct verdict paths_judge(struct paths *paths, uint32_t elapsed_ms);

// The round trips that come next have no queue in them.
void paths_rebase(struct paths *paths);

#endif

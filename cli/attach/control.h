// What the helper and its programs in the kernel have in common. Both are built from one tree, so
// nothing here is a stored format.
#ifndef CLI_ATTACH_CONTROL_H
#define CLI_ATTACH_CONTROL_H

#include <linux/types.h>
#include <stdbool.h>

// A class is the traffic that the pools' rules and exceptions treat alike.
enum {
    CLASS_MAIN,
    CLASS_INNER, // both ends belong to the target
    CLASS_FIRST_RULED,
    CLASSES = 1100,
};

enum bucket_mode {
    BUCKET_OPEN, // no rate
    BUCKET_METERED,
    BUCKET_PAUSED,
    BUCKET_SPENT, // unlike a pause, connections may die of it
};

#define CROWD_UNIT 256

// One direction of one class. Its balance is `granted` less `passed` and `released`, and may be
// negative.
struct kernel_bucket {
    // The helper writes these.
    __u64 granted;
    __u64 quota_end; // `passed` may not go beyond this
    __u64 rate;
    __s64 depth;       // the most that the balance is filled to
    __u64 heavy_bytes; // what a socket must move in an epoch to count as heavy
    __u32 crowd;       // how many share the balance, in CROWD_UNITs
    __u32 mode;
    // The kernel adds to these.
    __u64 passed;
    __u64 dropped;
    __u64 released; // crossed before the limit, and reached their reader only under it
    __u32 active;   // sockets, once in each epoch
    __u32 heavy;
    // Likewise, and the helper clears them in each epoch.
    __s64 promised;    // to runs of packets that have begun
    __u32 newcomers;   // connections
    __u32 has_cut_tcp; // it has dropped from a connection that is not steered
};

static inline __attribute__((always_inline)) __s64 balance_of(const struct kernel_bucket *bucket)
{
    return (__s64)(bucket->granted - bucket->passed - bucket->released);
}

#define PORTS 65536

struct control {
    __u64 alive_ns; // when the helper last looked in
    __u64 scope;    // the id of the cgroup whose sockets are all covered, or 0
    __u64 pool;     // tells a named pool from others; 0 for one that has a single job
    __u64 rank;     // of attached jobs that cover one socket in one pool, the highest pays
    __u64 reserve;  // grows with time. What the lifelines may pass when nothing else does
    __u64 reserve_used;
    __u32 epoch;
    __u8 has_policy; // a peer's class must be asked for
    __u8 is_machine;
    __u8 lifeline_ports[PORTS / 8];
    __u8 marked_listeners[PORTS / 8];         // their ports
    struct kernel_bucket buckets[CLASSES][2]; // up, down
};

// One direction of one socket.
struct side {
    __u64 refused_ns; // since when nothing has passed, or 0
    __u64 bytes;      // in `epoch`
    __u64 bytes_before;
    __u32 epoch;
    __u32 trickles;  // times in a row that it passed only to stay alive
    __s32 run_bytes; // left of the latest
    bool is_heavy;
    __u64 paid_bytes; // of the stream since its start, or 0 before the first look
};

// Only covered sockets have one. An accepted socket starts with a copy of its listener's.
struct socket_state {
    struct side side[2];
    __u32 owner; // the process that made it, or 0
    __u32 class;
    __u32 in_order_end; // of the latest packet that came in with no gap before it
    __s32 own_clamp;    // while a packet is built with ours
    bool is_placed;     // the next three are known
    bool is_accepted;
    bool is_inner;
    bool is_paid_link; // to a process that pays the pool itself
    bool is_lifeline;
    bool is_policed; // as of its latest packet, and then in `class`
    bool is_steered;
};

// As struct endpoint.
struct peer_key {
    __u8 address[16];
    __u16 port;
    __u16 transport;
};

// The helper's answer about a peer or a process. The kernel asks again when it is old.
struct answer {
    __u64 asked_ns;
    __u64 value;
};

struct peer_bytes {
    __u64 bytes[2];
};

enum question_kind {
    QUESTION_PEER,    // which class?
    QUESTION_PROCESS, // does it pay the pool itself?
    QUESTION_MOVED,   // a covered process is in another cgroup now
    QUESTION_NEW_CGROUP,
};

struct question {
    __u32 kind;
    __u32 pid;
    struct peer_key peer;
};

// A socket that a covered process holds.
struct held_socket {
    __u64 cgroup; // in which it was made
    __u64 inode;
    __u32 pid;
    __u32 fd;
    __u32 local_port;
    bool is_in_scope;
    bool is_listener;
    char program[16];
};

// `name` is a process's, of 16 bytes. The kernel's side has no strncmp.
static inline __attribute__((always_inline)) bool program_serves_logins(const char *name)
{
    static const char servers[][9] = {"sshd", "dropbear", "mosh-ser"};
    bool is_found = false;
    for (unsigned i = 0; i < sizeof servers / sizeof *servers; i++) {
        unsigned length = 0;
        while (length < 8 && servers[i][length] != '\0' && servers[i][length] == name[length])
            length++;
        is_found |= servers[i][length] == '\0';
    }
    return is_found;
}

#endif

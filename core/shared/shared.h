// Pools that one user's processes share through a mapped file.
//
// Nothing here waits for another process or uses malloc or stdio. A member is
// whoever holds a lock on the file. The lock lives on through the mapping, so the kernel ends a
// membership at exit or exec. Read and change the limits through pool->page->pool_state.
#ifndef CORE_SHARED_SHARED_H
#define CORE_SHARED_SHARED_H

#include <sys/types.h>

#include "core/cap/kept.h"
#include "core/settings/whose_limits.h"
#include "core/shared/shared_layout.h"

// Moves the pools out of /dev/shm. Tests use it to keep theirs apart.
#define SHARED_DIRECTORY_VARIABLE "BWTHROTTLE__DIRECTORY"
#define SURROGATE_MARK "for-"
#define SHARED_DIRECTORY_SIZE 256
#define SHARED_PATH_SIZE (SHARED_DIRECTORY_SIZE + 128)

// Where one user's pools are.
struct shared_home {
    char directory[SHARED_DIRECTORY_SIZE];
    uid_t user;
    int64_t (*now_ns)(void); // monotonic
};

struct shared_pool {
    struct shared_page *page;
    struct shared_slot *slot; // NULL unless this process joined and a slot was free
    uint32_t job;             // its id; 0 unless this process joined as part of a job
    uint64_t inode, device;
    bool is_own; // it holds the own limits of a job in another pool
    int carried; // the descriptor from shared_carry, or 0
    struct shared_home home;
    char name[POOL_NAME_MAX + 1];
};

enum shared_result {
    SHARED_FOUND,
    SHARED_CREATED,
    SHARED_MISSING,
    SHARED_REFUSED, // `why` has one line with the path and the reason
};

// The effective user's home. `envp` may be NULL.
void shared_home_find(struct shared_home *home, char *const *envp, int64_t (*now_ns)(void));

struct shared_joiner {
    const char *program;
    unsigned depth;
    // The job to join. If the pool has none with this id, one is started with `terms`, unless NULL.
    uint32_t job;
    const struct job_terms *terms;
    uint32_t parent; // the job inside which it would start, or 0
    // The limits of the pool if this join creates it. With NULL, none is created.
    const struct settings *settings;
    uint64_t state;                 // likewise
    bool unnamed;                   // likewise
    uint64_t birth;                 // likewise, of the pool that it continues; or 0
    const char *outer;              // likewise, or NULL
    const struct kept_limits *kept; // likewise, beside the settings; or NULL
    // It descends from a member, so the pool goes on even if that member has just gone.
    bool descendant;
    // The name is SURROGATE_MARK, a user's number, "-" and the name of a pool that is out of reach.
    bool is_surrogate;
};

// Makes this process a member. Unless the pool has members or is persistent, a new one takes its
// place, with the joiner's limits but without a fresh burst.
enum shared_result shared_join(struct shared_pool *pool, const struct shared_home *home,
                               const char *name, const struct shared_joiner *joiner,
                               struct text *why);

// Maps a pool without joining. One that has no members is missing, unless it is persistent or has a
// count that could not be stored.
enum shared_result shared_open(struct shared_pool *pool, const struct shared_home *home,
                               const char *name, struct text *why);

// Opens the innermost pool that has this member.
enum shared_result shared_open_by_member(struct shared_pool *pool, const struct shared_home *home,
                                         pid_t pid);

// Ends the membership, and the pool with its last member. The page stays mapped.
void shared_leave(struct shared_pool *pool);

// Leaves, if it had joined, and unmaps the page.
void shared_close(struct shared_pool *pool);

// In a forked child: takes a slot of its own, at the same page address. On failure the child is
// still a member, through its parent's lock. Async-signal-safe.
bool shared_rejoin(struct shared_pool *pool);

// Likewise, but as the first process of a new job.
bool shared_start_job(struct shared_pool *pool, const char *program, const struct job_terms *terms);

// If a member's file was deleted, as at a logout: moves it to a copy under the same name, which it
// makes unless another member has. The page keeps its address. False if it has to stay behind.
// Async-signal-safe, and no cancellation point.
bool shared_follow(struct shared_pool *pool);

// The record of the job with this id, or NULL. The first is nobody's own.
struct job_record *shared_job_record(struct shared_page *page, uint32_t job);

// False once this process has become a user who cannot open the pool. It may change errno.
bool shared_is_within_reach(const struct shared_pool *pool);

// A process that becomes another user carries its pools along as descriptors, and so do its
// descendants. The file's owner and mode stay as they are. The numbers are out of programs' way,
// and are few enough to be searched.
#define CARRIED_FIRST 1000
#define CARRIED_END 1016

// Before the change, while the pool is within reach. The descriptor is close-on-exec.
void shared_carry(struct shared_pool *pool);

// Whether `carried` still is that descriptor. A close that passed no hook may have freed its
// number.
bool shared_is_carried(const struct shared_pool *pool);

// Frees its number, for a program that wants that very one.
void shared_move_carried(struct shared_pool *pool);

// Whether the next program is to inherit it.
void shared_pass_carried(const struct shared_pool *pool, bool inherit);

// Joins through the inherited descriptor of the file with this inode, if there is one.
enum shared_result shared_join_carried(struct shared_pool *pool, const struct shared_home *home,
                                       const char *name, uint64_t inode,
                                       const struct shared_joiner *joiner);

// Around an exec or spawn: the pool counts as having a member until a descendant joins, the
// expectation is withdrawn, or two seconds pass.
void shared_expect_arrival(const struct shared_pool *pool);
void shared_withdraw_arrival(const struct shared_pool *pool);

// The part of an announcement that keeps the job's record.
void shared_expect_in_job(const struct shared_pool *pool);

// Makes members that are in the middle of a transfer look at the pool again, and find a new quota.
void shared_announce_quota(struct shared_page *page);

// Beside this process. One in the middle of an exec counts.
bool shared_has_other_members(const struct shared_pool *pool);

bool shared_is_persistent(const struct shared_pool *pool);

// Whether it has any of these bits.
bool shared_state_has(const struct shared_pool *pool, uint64_t bits);

// False if the pool has ended.
bool shared_set_persistent(const struct shared_pool *pool, bool persistent);

// The pool ends with its last member but stays in the store, from where the next one gets it.
void shared_leave_to_store(const struct shared_pool *pool);

// The pool stops being persistent, and goes now, or else with its last member; `*in_use` says
// which. A damaged one of this user's is deleted. SHARED_FOUND is success.
enum shared_result shared_remove(const struct shared_home *home, const char *name, bool *in_use,
                                 struct text *why);

// Visits the name of every pool, in no order, after deleting those that have ended. shared_open
// may still refuse one, or find it missing.
void shared_list(const struct shared_home *home, void (*visit)(const char *name, void *context),
                 void *context);

// The board takes no space until an agent comes, and touching it before that can raise SIGBUS. So
// the agent reserves it first, and anybody else leaves a blank one alone.
bool shared_reserve_board(const struct shared_pool *pool, struct text *why);
bool shared_board_is_blank(const struct shared_pool *pool);

// A process in several pools counts its traffic in the innermost.
struct shared_member {
    pid_t pid;              // as the caller sees it, or else in `pid_namespace`
    uint32_t pid_namespace; // its inode, or 0 if the caller sees the process
    pid_t own_pid;          // as the process sees it
    uint32_t job;
    unsigned depth;
    bool is_relayed;
    char name[MEMBER_NAME_SIZE + 1]; // any bytes: escape it
    uint64_t bytes[DIRECTIONS];
    uint64_t waited_ns[DIRECTIONS];
};

// Returns how many it wrote.
size_t shared_members(const struct shared_pool *pool, struct shared_member members[SHARED_SLOTS]);

struct shared_job {
    uint32_t id;
    pid_t pid; // of its first process; as for a member
    uint32_t pid_namespace;
    char name[MEMBER_NAME_SIZE + 1]; // any bytes: escape it
    struct job_terms terms;
    // Of all its processes, past and present.
    uint64_t bytes[DIRECTIONS];
    uint64_t waited_ns[DIRECTIONS];
};

// Those that have a member. Returns how many it wrote.
size_t shared_jobs(const struct shared_pool *pool, struct shared_job jobs[JOBS_MAX]);

// After shared_leave: keeps the job's record from other jobs, through the descriptor that it
// returns. -1 on failure.
int shared_watch_job(const struct shared_pool *pool);

// Whether that job, or one that started inside it, has a member or expects one.
bool shared_job_runs(const struct shared_pool *pool, int watch);

// Makes room for the peer table, which must come before any job has a limit for peers.
bool shared_reserve_peers(const struct shared_pool *pool, struct text *why);

// A private copy of a pool's policy. It is large: keep it in static or mapped memory.
struct shared_policy {
    struct policy_text text;
    struct policy policy;
    char strings[POLICY_TEXTS * (POLICY_TEXT_MAX + 1)];
};

// As a job finds it, which `is_new` says has just started it. `lists` are the pool's own.
struct pool_limits shared_limits(const struct shared_pool *pool, const struct policy_text *lists,
                                 bool is_new);

bool shared_has_policy(const struct shared_pool *pool);
bool shared_read_policy(const struct shared_pool *pool, struct shared_policy *copy,
                        struct text *why);

// Optional. Makes a private copy of the limits as they are now, with which this process goes on if
// the file is truncated later, where it would have died of SIGBUS.
void shared_make_spare(const struct shared_pool *pool, size_t rule_count);
// After the process has begun another job there.
void shared_update_spare(const struct shared_pool *pool);

// After the last shared_make_spare: handles SIGBUS, unless the program does. It is given sigaction
// because the shim hooks that, and can find the real one only at load.
struct sigaction;
typedef int sigaction_function(int number, const struct sigaction *action, struct sigaction *old);
void shared_catch_truncation(sigaction_function *real_sigaction);

// Whether this is that handler, which stands for the default action.
bool shared_is_truncation_handler(void (*handler)(int));

#endif

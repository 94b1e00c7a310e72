// A shared pool in the file system: a directory that holds one file. For core/shared*.c alone.
//
// The directory is what lets pools come and go without a lock. A rename puts a finished pool in
// place only where there is none, an unlink through the open directory can hit no successor's file,
// and rmdir spares a successor because it is not empty. So anybody may do or repeat any step.
#ifndef CORE_SHARED_SHARED_FILE_H
#define CORE_SHARED_SHARED_FILE_H

#include "core/shared/shared.h"

#define SHARED_FILE_NAME "pool"
// No pool's name starts like that of one that is still being built.
#define SHARED_DRAFT_MARK '.'

struct shared_file {
    int directory, fd; // or -1
    bool is_carried;   // `fd` is not this struct's to close, and other processes have it too
    uint64_t inode, device, size;
    struct shared_page *page; // or NULL
    char path[SHARED_PATH_SIZE];
};

// What the directories of this user's pools start with.
void shared_file_prefix(const struct shared_home *home, struct text *text);

// Opens and checks it, without mapping it. One of an earlier layout is brought up to date first.
// Whatever the result, shared_file_close follows.
enum shared_result shared_file_open(struct shared_file *file, const struct shared_home *home,
                                    const char *name, struct text *why);

// False unless the name still leads to the file that `pool` has mapped.
bool shared_file_reopen(struct shared_file *file, const struct shared_pool *pool);

// False unless `fd` is a pool file with this inode.
bool shared_file_from_carried(struct shared_file *file, int fd, uint64_t inode);

// Maps an open one, and checks its version and its features.
bool shared_file_map(struct shared_file *file, struct text *why);

// Maps it in place of the page that another open of the same file left at `page`.
bool shared_file_map_over(const struct shared_file *file, struct shared_page *page);

// Makes and maps a zeroed one under a name of its own. The file system has set aside the first
// `used` bytes and those of `text`, so using them cannot fault.
bool shared_file_draft(struct shared_file *file, const struct shared_home *home, size_t used,
                       size_t text_length, struct text *why);

// SHARED_CREATED, or SHARED_FOUND if another pool was there first.
enum shared_result shared_file_publish(struct shared_file *file, const struct shared_home *home,
                                       const char *name, struct text *why);

// Its size is up to the caller to check.
enum shared_result shared_file_open_as_is(struct shared_file *file, const struct shared_home *home,
                                          const char *name, struct text *why);

// Gives it a fresh draft's name, so that it can no longer be published.
bool shared_file_set_aside(struct shared_file *file, const struct shared_home *home);

bool shared_file_delete(const struct shared_file *file);

// Unmaps the page too, unless the caller took it and cleared `page`.
void shared_file_close(struct shared_file *file);

// Locks a free slot and returns it. SHARED_SLOTS is membership without a slot; -1 is failure.
int shared_file_lock(const struct shared_file *file, pid_t pid);

// Locks one more, not among those that the caller `holds`, which may be NULL. SHARED_SLOTS for
// none.
int shared_file_lock_slot(const struct shared_file *file, pid_t pid, const bool *holds);
bool shared_file_relock_slot(const struct shared_file *file, int slot);
void shared_file_unlock_slot(const struct shared_file *file, int slot);

// Membership without a slot, for as long as any process has this open of the file.
bool shared_file_lock_without_slot(const struct shared_file *file);

// Every member of a job holds a shared lock on its byte, and whoever starts one an exclusive lock.
#define JOB_LOCKS_FIRST (2 * SHARED_SLOTS)
bool shared_file_lock_job(const struct shared_file *file, unsigned index, short type);

// Using a hole through the mapping raises SIGBUS once the file system is full. On tmpfs, so does
// reading one.
bool shared_file_set_aside_space(const struct shared_file *file, size_t offset, size_t length);

// Whether another open of the file holds one of `count` slots; 0 asks for any member at all.
bool shared_file_is_locked(const struct shared_file *file, int first, int count);

// Says "PATH: REASON", followed by what errno `error` means unless it is 0.
enum shared_result shared_file_refuse(const struct shared_file *file, const char *reason, int error,
                                      struct text *why);

// From shared.c: for a slot that was just locked. NULL for SHARED_SLOTS.
struct shared_slot *shared_fill_slot(struct shared_page *page, int index, pid_t pid,
                                     const char *program, unsigned depth, uint32_t job);

// From shared.c: for a new pool.
void shared_open_board(struct shared_page *page, int64_t now_ns);

bool shared_file_is_deleted(const struct shared_file *file);

// The inode of this process's pid namespace, or 0.
uint32_t shared_pid_namespace(void);

// From shared_pid.c: turns a pid of that namespace into one of the caller's and clears
// `*pid_namespace`, if the process is in the caller's sight.
void shared_pid_translate(pid_t *pid, uint32_t *pid_namespace);

// From shared_copy.c: drafts a pool with the limits, rules and counts of `old`, which may be of any
// layout. It has no jobs, and the rooms of its features are blank.
bool shared_draft_copy(struct shared_file *file, const struct shared_home *home,
                       const struct shared_page *old, struct text *why);

// From shared_upgrade.c, for an open file whose header has an earlier version. True if it is worth
// opening the name again.
bool shared_upgrade(const struct shared_file *old, const struct shared_home *home,
                    struct text *why);

// From shared_job.c. It returns the job's id, or 0.
uint32_t shared_job_join(const struct shared_file *file, struct shared_page *page,
                         const struct shared_joiner *joiner, int64_t now_ns);

// Gives the peer table its space, unless it has that.
bool shared_file_reserve_peers(const struct shared_file *file, struct shared_page *page);

// What the slot's last member moved goes to that one's job.
void shared_job_take_slot(struct shared_page *page, int index, uint32_t job);

// From shared_life.c: when a mapped pool ends, and what outlasts it.

// Whether it has a member or expects one.
bool shared_file_is_in_use(const struct shared_file *file, int64_t now_ns);

// Whether a member of that job may be in the middle of an exec.
bool shared_expects(const struct shared_page *page, const struct job_record *job, int64_t now_ns);

// Whether it has a member, expects one, or is persistent.
bool shared_file_is_alive(const struct shared_file *file, int64_t now_ns);

// Sends every user of its rate sources off the fast path, whichever generation that has seen.
void shared_announce_all(struct shared_page *page, uint32_t step);

// Ends and deletes it, unless it is alive or has a count that cannot be stored.
bool shared_file_end(const struct shared_file *file, int64_t now_ns);

// Likewise, but not while its successor would gain a burst by that.
bool shared_file_end_if_rested(const struct shared_file *file, int64_t now_ns);

// Sets how much of its burst a new named pool has. `old` may be NULL.
void shared_inherit_burst(struct shared_page *page, struct shared_page *old, int64_t now_ns);

// For a pool without members: drops reservations of the dead, and times from an earlier boot.
void shared_forgive_debts(struct shared_page *page, int64_t now_ns);

// From shared_list.c: deletes some of the pools that have ended, in bounded time.
void shared_sweep(const struct shared_home *home);

// For a surrogate: tells the pool that it stands for from others that had or will have its name.
// 0 if none is to be seen.
uint64_t shared_file_origin(const struct shared_file *file);

#endif

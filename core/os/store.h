// What is stored under a pool's name: NAME.cap with its cap, and NAME.pool with the limits that it
// is kept with. A rename replaces each whole, while the writer holds NAME.lock. Nothing here but
// store_find uses malloc or stdio, or is a cancellation point. Functions that return an int give 0,
// an error number or an enum store_fault.
#ifndef CORE_OS_STORE_H
#define CORE_OS_STORE_H

#include "core/cap/cap.h"
#include "core/cap/kept.h"

#define CAP_SUFFIX ".cap"
#define KEPT_SUFFIX ".pool"

struct store {
    char directory[CAP_DIRECTORY_SIZE];
    char name[POOL_NAME_MAX + 1]; // of the pool
    bool is_hidden;               // the account's home is out of this process's sight
    int lock;                     // while it is held
};

// `chosen` is STATE_DIR and `home` is HOME; either may be NULL. Where HOME is not this user's, the
// account's own home serves.
int store_find(struct store *store, const char *name, const char *chosen, const char *home);

// These need no lock. ENOENT if there is none.
int store_read_cap(const struct store *store, struct cap_record *record);
int store_read_kept(const struct store *store, struct kept_limits *limits);

// Whether anything of this user's has the file's name, or could have it out of sight: in a
// directory of theirs that is closed, or on a file system that fails.
bool store_may_have(const struct store *store, const char *suffix);

// Makes the directory and the lock's file.
int store_prepare(const struct store *store);

// A writer that was stopped may hold it for ever, so this gives up after a while.
int store_lock(struct store *store, int patience_ms);
void store_unlock(const struct store *store);

// When these return 0, the change has reached the disk.
int store_write_cap(const struct store *store, const struct cap_record *record);
int store_write_kept(const struct store *store, const struct kept_limits *limits);
int store_delete(const struct store *store, const char *suffix);

// One line with the file's path, the fault and what to do about it.
bool store_refuse(const struct store *store, const char *suffix, int fault, struct text *why);

#endif

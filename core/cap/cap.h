// A cap in a pool. The pool's quota does the counting and the stopping. The file has the last word:
// a save adds to it what the pool has counted since the one before, and the pool then takes the
// file's state. So pools that cannot see each other, as after a logout, still share one count.
#ifndef CORE_CAP_CAP_H
#define CORE_CAP_CAP_H

#include "core/cap/record.h"
#include "core/policy/values.h"
#include "core/tokens/quota.h"

#define CAP_DIRECTORY_SIZE 1024
#define CAP_RECORD_WORDS (sizeof(struct cap_record) / sizeof(int64_t))

// Part of the shared pool's stored layout, and safe with any contents. Only a holder of the store's
// lock writes `stored` and the last three.
struct cap {
    _Alignas(8) _Atomic int64_t stored[CAP_RECORD_WORDS]; // the record as it was last saved
    _Atomic int64_t tended_ns;   // when a save was last begun, or found to be needless
    _Atomic int32_t fault;       // of the last save
    _Atomic int32_t fault_said;  // the last that a member has logged
    _Atomic uint32_t has_warned; // at 90%, and perhaps not saved yet
    uint32_t reserved[35];
    struct zone zone;
    char name[POOL_NAME_MAX + 8];
    char directory[CAP_DIRECTORY_SIZE];
};

// The record as last saved. False unless the cap is switched on.
bool cap_read(const struct cap *cap, struct cap_record *record);

// Likewise, with what the pool has counted since.
bool cap_read_current(const struct cap *cap, const struct quota *quota, struct cap_record *record);

// Whether the file lacks something that the pool knows.
bool cap_has_news(const struct cap *cap, const struct quota *quota);
bool cap_needs_saving(const struct cap *cap, const struct quota *quota, int64_t utc_s);

// The two halves of a save, with the store's lock held. The first brings `record` up to date, which
// is the file's or else all zeros, and returns the count that it took from the quota. The second
// follows once the record is written.
uint64_t cap_merge_into(const struct cap *cap, const struct quota *quota, struct cap_record *record,
                        const struct zone *zone, int64_t utc_s);
void cap_adopt(struct cap *cap, struct quota *quota, const struct cap_record *record,
               uint64_t merged, int64_t now_ns);

// Leaves the pool its quota, but no more to save.
void cap_untie(struct cap *cap);

// Logs that 90% is used, once in each period among all members.
void cap_warn_if_nearly_spent(struct cap *cap, const struct quota *quota, const char *name);

// "45 GB used and 5 GB left of 50 GB/month, which renews 2027-01-01 00:00"
void cap_describe(const struct cap_record *record, struct text *text);

#endif

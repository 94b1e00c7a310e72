// Decides whether a stream connect may go out, from the budget of its destination.
//
//     struct attempt attempt;
//     int refusal = retry_begin(&retries, &attempt, &peer);
//     if (refusal) ...                      // fail with this errno, and send nothing
//     else retry_end(&retries, &attempt, error_of_the_real_connect);
//
// Any thread may call these, without the platform's lock held. They take it only once some
// destination has failed. All leave errno alone.
#ifndef CORE_RETRY_RETRY_H
#define CORE_RETRY_RETRY_H

#include "core/base/platform.h"
#include "core/retry/destination.h"
#include "core/retry/happy_eyeballs.h"
#include "core/settings/settings.h"

struct retry_counts {
    uint64_t attempts;
    uint64_t retries;
    uint64_t refusals;
};

struct retries {
    const struct settings *settings;
    const struct platform *platform;
    struct destinations destinations;
    struct happy_eyeballs eyeballs;
    _Atomic bool has_failures;
    _Atomic uint64_t attempts; // every connect asked for, refused ones included
    _Atomic uint64_t retries;  // those that were paid for
    _Atomic uint64_t refusals;
};

// One connect, from retry_begin to retry_end or retry_abandon. It may be copied.
struct attempt {
    int64_t started_ns;
    struct endpoint peer;
    uint32_t cost;
    bool is_retry;
    bool is_exempt; // by EXCEPT
};

// `settings` and `platform` must outlive `retries`. Of the platform it uses now_ns, lock and
// unlock.
void retries_init(struct retries *retries, const struct settings *settings,
                  const struct platform *platform);

// In a forked child: the counts restart, and a table that was being changed (`torn`) is dropped.
void retries_forked(struct retries *retries, bool torn);

struct retry_counts retries_counts(const struct retries *retries);

// 0 if the connect may go out. Otherwise the last real error, and the attempt is over.
int retry_begin(struct retries *retries, struct attempt *attempt, const struct endpoint *peer);

// `error` is 0 for a success. One that says nothing about the destination, such as EADDRNOTAVAIL or
// ECANCELED, only returns the cost.
void retry_end(struct retries *retries, const struct attempt *attempt, int error);

// The program gave up while no answer had come: a timeout, unless it lost a race (see
// happy_eyeballs.h).
void retry_abandon(struct retries *retries, const struct attempt *attempt);

// Whether retry_end takes `error` for a failure of the destination.
bool retry_error_is_failure(int error);

// Whether the last real attempt at `peer` failed, however long ago.
bool retry_is_failing(struct retries *retries, const struct endpoint *peer);

// What retry_begin would decide, with nothing paid, counted or logged.
bool retry_would_refuse(struct retries *retries, const struct endpoint *peer);

#endif

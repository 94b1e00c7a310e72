// Every setting, from variables and flags. Nothing here allocates, or uses stdio or the locale.
//
//     struct raw_settings raw;
//     settings_gather(&raw, environ);
//     raw.flag[SETTING_RATE] = optarg;                 // the launcher only
//     if (!settings_load(&settings, &raw, &why)) ...   // print `why`, exit with 125
//     log_setup(settings.log, sink);
//     settings_warn(&settings, environ);
#ifndef CORE_SETTINGS_SETTINGS_H
#define CORE_SETTINGS_SETTINGS_H

#include "core/base/limit.h"
#include "core/base/log.h"
#include "core/base/nearest.h"
#include "core/base/text.h"
#include "core/network/network.h"
#include "core/policy/renewal.h"
#include "core/policy/values.h"
#include "core/policy/zone.h"
#include "core/rules/policy.h"

#define SETTING_PREFIX "BWTHROTTLE_"
#define SETTINGS_PATH_SIZE 4096
#define EXIT_BAD_SETTING 125
#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127
#define RETRY_TOKENS_MAX UINT64_C(500000000)

enum setting_id {
    SETTING_RATE,
    SETTING_UP,
    SETTING_DOWN,
    SETTING_BURST,
    SETTING_AUTO_MIN,
    SETTING_AUTO_MAX,
    SETTING_AUTO_DELAY,
    SETTING_POOL,
    SETTING_WEIGHT,
    SETTING_PRIORITY,
    SETTING_RULES,
    SETTING_EXCEPT,
    SETTING_ONLY,
    SETTING_PER_CONN,
    SETTING_PER_HOST,
    SETTING_PER_CLIENT,
    SETTING_SCHEDULE,
    SETTING_QUOTA,
    SETTING_QUOTA_RATE,
    SETTING_QUOTA_RESET,
    SETTING_QUOTA_DIRECTION,
    SETTING_QUOTA_DEVICE,
    SETTING_NETWORK,
    SETTING_LATENCY,
    SETTING_JITTER,
    SETTING_LOSS,
    SETTING_FAULT,
    SETTING_FAULT_SHARE,
    SETTING_TRACE_UP,
    SETTING_TRACE_DOWN,
    SETTING_NETWORK_SEED,
    SETTING_RETRY_CAPACITY,
    SETTING_RETRY_COST,
    SETTING_RETRY_TIMEOUT_COST,
    SETTING_RETRY_SUCCESS_REWARD,
    SETTING_RETRY_REGENERATION,
    SETTING_RETRY_REFILL,
    SETTING_RETRY_WINDOW,
    SETTING_ENGINE,
    SETTING_RCVBUF,
    SETTING_IO_URING,
    SETTING_DISABLE,
    SETTING_STATS,
    SETTING_STATE_DIR,
    SETTING_LOG,
    SETTING_LOG_FILE,
    SETTING_PROFILE,
    SETTING_COUNT,
};

// What the code needs to know about a setting, so that nothing depends on the order of the ids.
enum setting_trait {
    IS_POOLED = 1 << 0,      // a launcher hands it down with its pool, not in its own variable
    BRINGS_A_LIMIT = 1 << 1, // by itself
    IS_FIXED_RATE = 1 << 2,  // the main limit, which a timetable would set too
    IS_ONE_WAY = 1 << 3,     // it beats the setting for both directions
    IS_LIST = 1 << 5,
    IS_PATH = 1 << 6,
    // An empty flag cancels the variable. An empty --rate is more likely an unset shell variable,
    // and must not run unlimited.
    MAY_BE_EMPTY = 1 << 7,
    TUNES_RETRIES = 1 << 8,
    SLOWS_NETWORK = 1 << 12, // and so needs the relay
    IS_PRESET = 1 << 13,     // any other setting beats its parts
    IS_JOB_TERM = 1 << 15,
};

// Arrays, not pointers, so that the table needs no relocation when the shim is loaded.
struct setting {
    char variable[32]; // "BWTHROTTLE_PER_CONN"
    char flag[24];     // "per-conn"
    char short_flag;   // or 0
    char hint[12];     // "RATE". Empty for a switch: its flag takes no value and stands for "1".
    char help[64];
    uint16_t traits;
};

extern const struct setting setting_table[SETTING_COUNT];

static inline enum setting_id socket_limit_setting(enum socket_limit limit)
{
    return limit == PER_CONN   ? SETTING_PER_CONN
           : limit == PER_HOST ? SETTING_PER_HOST
                               : SETTING_PER_CLIENT;
}

extern const char priority_names[PRIORITIES][8];

static inline bool setting_is(enum setting_id id, enum setting_trait trait)
{
    return (setting_table[id].traits & trait) != 0;
}

// The strings as typed, NULL where not given. They point into the environment and argv.
struct raw_settings {
    const char *variable[SETTING_COUNT];
    const char *flag[SETTING_COUNT];
    const char *tz;
    const char *tzdir;
    const char *home;
};

// The flag, or else the variable.
static inline const char *raw_in_force(const struct raw_settings *raw, enum setting_id id)
{
    return raw->flag[id] != NULL ? raw->flag[id] : raw->variable[id];
}

enum engine {
    ENGINE_AUTO,
    ENGINE_PRELOAD,
    ENGINE_RELAY,
};

struct retry_settings {
    bool enabled; // RETRY_CAPACITY was set
    uint64_t capacity;
    uint64_t cost;
    uint64_t timeout_cost;
    uint64_t success_reward_billionths;
    uint64_t regeneration;
    uint64_t refill_billionths; // per second
    uint64_t window_ns;
};

// It points into itself and nowhere else, so it outlives the environment but cannot be copied.
// It is large, and only the part in use is touched: keep it in static memory.
struct settings {
    bool given[SETTING_COUNT]; // those in force

    uint64_t rate[DIRECTIONS]; // unlimited under a SCHEDULE; may be RATE_AUTO
    struct burst burst;
    struct auto_bounds auto_bounds;
    char pool[POOL_NAME_MAX + 1]; // "" for a private one
    struct job_terms terms;
    uint64_t quota;                   // bytes; 0 for none
    uint64_t quota_rate[DIRECTIONS];  // both 0 when unset (calls fail); "off" gives RATE_MAX
    enum renewal_period quota_period; // other than RENEWS_NEVER, the quota is a cap
    struct renewal quota_reset;       // all zeros when unset
    struct quota_scope quota_scope;
    struct network network;
    const char *trace[DIRECTIONS]; // NULL or an absolute path
    struct retry_settings retry;
    enum engine engine;
    bool keep_rcvbuf;
    bool allow_io_uring;
    bool disable;
    enum log_level log;
    const char *stats;     // NULL, "-" or an absolute path
    const char *state_dir; // NULL or an absolute path
    const char *log_file;  // NULL or an absolute path

    bool zone_is_unknown;
    size_t strings_used;
    struct policy_text policy_text; // what `policy` was parsed from; never NULL
    struct policy policy;
    struct zone zone; // read only for a SCHEDULE

    // Five paths and three lists, of which two may be written a second time.
    char strings[5 * (size_t)SETTINGS_PATH_SIZE + 5 * (POLICY_TEXT_MAX + 1)];
};

// Fills `raw->variable` from `envp`, which may be NULL, and clears `raw->flag`.
void settings_gather(struct raw_settings *raw, char *const *envp);

// Takes a leading "~" or "$HOME" off a path, as a shell would have. cron and systemd leave them.
bool path_take_home(struct span *path);

// As if nothing were given.
void settings_clear(struct settings *settings);

// On failure `why` gets one line without prefix or newline; LOG_LINE_MAX bytes hold it.
// When DISABLE is on as a variable and no flag is given, nothing else is read, so nothing else
// can fail.
// Relative paths start at `directory`, which may be NULL. The time zone is left as it is.
bool settings_parse(struct settings *settings, const struct raw_settings *raw,
                    const char *directory, struct text *why);

// A launcher leaves the fingerprint of the variables that it has warned about in this one.
#define CHECKED_VARIABLE SETTING_PREFIX "_CHECKED"
#define FINGERPRINT_SIZE 9

void settings_fingerprint(char *const *envp, char fingerprint[FINGERPRINT_SIZE]);

// Whether they are just as a launcher has left them.
bool settings_were_checked(char *const *envp);

// Logs unknown variables, hidden rules and settings that have no effect, unless a launcher has.
void settings_warn(const struct settings *settings, char *const *envp);

// Whether any rate, rule, timetable, quota or slow network is set. POOL and the retry budget do not
// count.
bool settings_limit_bytes(const struct settings *settings);

// Whether a main limit is `auto`, now or at some time of the timetable.
bool settings_use_auto(const struct settings *settings);

// Whether AUTO_MIN and AUTO_MAX agree with each other.
bool auto_settings_check(const struct auto_bounds *bounds, struct text *why);

static inline bool auto_bounds_are_given(const struct auto_bounds *bounds)
{
    return bounds->least || bounds->most || bounds->delay_ns;
}

// One that asks for a slow network, or SETTING_COUNT.
enum setting_id settings_network_cause(const struct settings *settings);

// Writes the value that variable `id` needs for a child to read these same settings without the
// flags. False means that the variable must be unset. POLICY_TEXT_MAX + 1 bytes hold any value.
bool settings_export(const struct settings *settings, const struct raw_settings *raw,
                     enum setting_id id, struct text *value);

// The flag for what other tools call a setting, such as "delay"; any other word as it is.
const char *setting_flag_for_synonym(const char *typed);

// The setting whose name is nearest to a mistyped one, given without "BWTHROTTLE_" or "--".
// SETTING_COUNT if none is near.
enum setting_id setting_nearest(struct nearest *nearest);

#endif

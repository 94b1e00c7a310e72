// The names of the settings, and how they are found in the environment.
#include "core/settings/settings.h"

#include "core/base/base.h"
#include "core/base/environment.h"

#include <string.h>

#define ROW(name, ...) [SETTING_##name] = {SETTING_PREFIX #name, __VA_ARGS__}
#define LIMIT (IS_POOLED | BRINGS_A_LIMIT)
#define SOCKET_RATE (LIMIT | IS_JOB_TERM)
#define MAIN_RATE (LIMIT | IS_FIXED_RATE)

const struct setting setting_table[SETTING_COUNT] = {
    ROW(RATE, "rate", 'r', "RATE", "limit each direction, or each apart as UP:DOWN", MAIN_RATE),
    ROW(UP, "up", 'u', "RATE", "limit what is sent", MAIN_RATE | IS_ONE_WAY),
    ROW(DOWN, "down", 'd', "RATE", "limit what is received", MAIN_RATE | IS_ONE_WAY),
    ROW(BURST, "burst", 0, "SIZE|TIME", "what may pass at once after a lull (50ms)", IS_POOLED),
    ROW(AUTO_MIN, "auto-min", 0, "RATE", "the least that a rate of auto takes (16k)", IS_POOLED),
    ROW(AUTO_MAX, "auto-max", 0, "RATE", "the most that it takes", IS_POOLED),
    ROW(AUTO_DELAY, "auto-delay", 0, "TIME", "the queueing delay that it may cause (15ms)",
        IS_POOLED),
    ROW(POOL, "pool", 0, "NAME", "share the limit with others of this name", LIMIT | MAY_BE_EMPTY),
    ROW(WEIGHT, "weight", 0, "N", "this job's share of its pool, 1 to 1000 (1)",
        IS_POOLED | IS_JOB_TERM),
    ROW(PRIORITY, "priority", 0, "LEVEL", "high, normal (default), or low for what is left",
        IS_POOLED | IS_JOB_TERM),
    ROW(RULES, "rules", 0, "RULES", "for some peers: MATCH=RATE; MATCH latency=5ms",
        LIMIT | IS_LIST | MAY_BE_EMPTY),
    ROW(EXCEPT, "except", 0, "MATCHES", "never limit these peers: MATCH,...",
        IS_POOLED | IS_LIST | MAY_BE_EMPTY),
    ROW(ONLY, "only", 0, "MATCHES", "limit these peers, and no others",
        IS_POOLED | IS_LIST | MAY_BE_EMPTY),
    ROW(PER_CONN, "per-conn", 0, "RATE", "also limit each socket", SOCKET_RATE),
    ROW(PER_HOST, "per-host", 0, "RATE", "also limit each peer address", SOCKET_RATE),
    ROW(PER_CLIENT, "per-client", 0, "RATE", "also limit each address that calls in", SOCKET_RATE),
    ROW(SCHEDULE, "schedule", 0, "TIMETABLE", "rates by the clock: '08:00,512k 23:00,off'",
        LIMIT | IS_LIST),
    ROW(QUOTA, "quota", 0, "SIZE", "total bytes; with /day, /week or /month, stored", LIMIT),
    ROW(QUOTA_RATE, "quota-rate", 0, "RATE", "rate after the quota (unset: calls fail)", IS_POOLED),
    ROW(QUOTA_RESET, "quota-reset", 0, "WHEN", "when it renews: 1 to 31, a weekday or HH:MM",
        IS_POOLED),
    ROW(QUOTA_DIRECTION, "quota-direction", 0, "WAY", "what it counts: up, down or both (default)",
        IS_POOLED),
    ROW(QUOTA_DEVICE, "quota-device", 0, "NAME", "count only while this interface leads out",
        IS_POOLED | MAY_BE_EMPTY),
    ROW(NETWORK, "network", 0, "NAME", "a preset of rates and latency; list shows them",
        LIMIT | SLOWS_NETWORK | IS_PRESET),
    ROW(LATENCY, "latency", 0, "TIME", "add this to each round trip, or UP:DOWN",
        LIMIT | SLOWS_NETWORK),
    ROW(JITTER, "jitter", 0, "TIME", "vary a round trip by up to this", LIMIT | SLOWS_NETWORK),
    ROW(LOSS, "loss", 0, "PERCENT", "lose this share of packets each way: 1.5%",
        LIMIT | SLOWS_NETWORK),
    ROW(FAULT, "fault", 0, "FAULT", "refuse, reset:64k, close:2s, stall and others",
        LIMIT | SLOWS_NETWORK),
    ROW(FAULT_SHARE, "fault-share", 0, "PERCENT", "of the connections that get it (100%)",
        IS_POOLED),
    ROW(TRACE_UP, "trace-up", 0, "FILE", "a mahimahi recording in place of --up",
        LIMIT | SLOWS_NETWORK | IS_PATH | IS_ONE_WAY),
    ROW(TRACE_DOWN, "trace-down", 0, "FILE", "likewise for --down",
        LIMIT | SLOWS_NETWORK | IS_PATH | IS_ONE_WAY),
    ROW(NETWORK_SEED, "network-seed", 0, "N", "make jitter, loss and faults repeatable", IS_POOLED),
    ROW(RETRY_CAPACITY, "retry-capacity", 0, "N", "give each destination N tokens for retries", 0),
    ROW(RETRY_COST, "retry-cost", 0, "N", "tokens for a retry after a failure (5)", TUNES_RETRIES),
    ROW(RETRY_TIMEOUT_COST, "retry-timeout-cost", 0, "N", "tokens for a retry after a timeout (10)",
        TUNES_RETRIES),
    ROW(RETRY_SUCCESS_REWARD, "retry-success-reward", 0, "X", "tokens earned by any success (0)",
        TUNES_RETRIES),
    ROW(RETRY_REGENERATION, "retry-regeneration", 0, "N",
        "tokens earned by a first-try success (1)", TUNES_RETRIES),
    ROW(RETRY_REFILL, "retry-refill", 0, "X", "tokens earned each second (0)", TUNES_RETRIES),
    ROW(RETRY_WINDOW, "retry-window", 0, "TIME", "how long a failure is remembered (5s)",
        TUNES_RETRIES),
    ROW(ENGINE, "engine", 0, "ENGINE", "auto (default), preload or relay", 0),
    ROW(RCVBUF, "rcvbuf", 0, "MODE", "receive buffers: auto (default) or keep", 0),
    ROW(IO_URING, "io-uring", 0, "MODE", "io_uring: refuse (default) or allow", 0),
    ROW(DISABLE, "disable", 0, "", "exempt the command and its descendants", 0),
    ROW(STATS, "stats", 0, "FILE", "append a JSON line per process; - for stderr",
        IS_PATH | MAY_BE_EMPTY),
    ROW(STATE_DIR, "state-dir", 0, "DIR", "where caps and kept pools are stored",
        IS_PATH | MAY_BE_EMPTY),
    ROW(LOG, "log", 0, "LEVEL", "off, error, warn (default), info or debug", 0),
    ROW(LOG_FILE, "log-file", 0, "FILE", "append messages here instead of stderr",
        IS_PATH | MAY_BE_EMPTY),
    ROW(PROFILE, "profile", 0, "NAME", "take settings from this section of the config",
        IS_POOLED | MAY_BE_EMPTY),
};

const char priority_names[PRIORITIES][8] = {"low", "normal", "high"};

// The setting that "NAME=value" assigns, or SETTING_COUNT.
static enum setting_id assigned_setting(const char *assignment)
{
    size_t length = (size_t)(strchrnul(assignment, '=') - assignment);
    if (assignment[length] == '\0' || length >= sizeof setting_table->variable)
        return SETTING_COUNT;
    enum setting_id id = 0;
    while (id < SETTING_COUNT && (setting_table[id].variable[length] != '\0' ||
                                  memcmp(setting_table[id].variable, assignment, length) != 0))
        id++;
    return id;
}

void settings_gather(struct raw_settings *raw, char *const *envp)
{
    *raw = (struct raw_settings){.tz = environment_get(envp, "TZ"),
                                 .tzdir = environment_get(envp, "TZDIR"),
                                 .home = environment_get(envp, "HOME")};
    for (; envp != NULL && *envp != NULL; envp++) {
        if (**envp != *SETTING_PREFIX)
            continue;
        enum setting_id id = assigned_setting(*envp);
        // Of two assignments the first counts, as with getenv.
        if (id != SETTING_COUNT && raw->variable[id] == NULL)
            raw->variable[id] = strchr(*envp, '=') + 1;
    }
}

const char *setting_flag_for_synonym(const char *typed)
{
    static const char synonyms[][2][12] = {
        {"limit", "rate"},     {"bwlimit", "rate"}, {"bandwidth", "rate"},
        {"speed", "rate"},     {"upload", "up"},    {"download", "down"},
        {"exclude", "except"}, {"cap", "quota"},    {"delay", "latency"},
    };
    for (size_t i = 0; i < COUNT_OF(synonyms); i++)
        if (strcmp(typed, synonyms[i][0]) == 0)
            return synonyms[i][1];
    return typed;
}

enum setting_id setting_nearest(struct nearest *nearest)
{
    enum setting_id best = SETTING_COUNT;
    const char *meant = setting_flag_for_synonym(nearest->typed);
    memmove(nearest->typed, meant, strlen(meant) + 1);
    for (enum setting_id id = 0; id < SETTING_COUNT; id++)
        if (nearest_consider(nearest, setting_table[id].flag))
            best = id;
    return best;
}

// Whether it has the prefix, in any case, and is not for internal use.
static bool is_meant_as_setting(const char *assignment)
{
    if (ascii_lower(*assignment) != ascii_lower(*SETTING_PREFIX))
        return false;
    struct span rest = span_of(assignment);
    return span_take_prefix(&rest, SETTING_PREFIX) && !span_take_prefix(&rest, "_");
}

// A sum of hashes, because shells reorder the environment.
void settings_fingerprint(char *const *envp, char fingerprint[FINGERPRINT_SIZE])
{
    uint32_t sum = 0;
    for (; envp != NULL && *envp != NULL; envp++)
        if (is_meant_as_setting(*envp))
            sum += span_hash(span_of(*envp));
    struct text text = text_in(fingerprint, FINGERPRINT_SIZE);
    text_add_hex(&text, sum, FINGERPRINT_SIZE - 1);
}

bool settings_were_checked(char *const *envp)
{
    const char *checked = environment_get(envp, CHECKED_VARIABLE);
    if (checked == NULL)
        return false;
    char fingerprint[FINGERPRINT_SIZE];
    settings_fingerprint(envp, fingerprint);
    return strcmp(checked, fingerprint) == 0;
}

static void warn_if_unknown(const char *assignment)
{
    if (!is_meant_as_setting(assignment))
        return;
    struct span name;
    struct span value;
    span_split(span_of(assignment), "=", &name, &value);
    if (value.length == 0 || assigned_setting(assignment) != SETTING_COUNT)
        return;
    char buffer[LOG_LINE_MAX];
    struct text text = text_in(buffer, sizeof buffer);
    text_add(&text, "unknown variable ");
    text_add_quoted(&text, name.data, name.length);
    struct nearest nearest = nearest_to(span_after(name, strlen(SETTING_PREFIX)));
    enum setting_id id = setting_nearest(&nearest);
    if (id == SETTING_COUNT) {
        text_add(&text, " is ignored; see bwthrottle(7)");
    } else {
        text_add(&text, " is ignored; did you mean ");
        text_add(&text, setting_table[id].variable);
        text_add(&text, "?");
    }
    log_line(LEVEL_WARN, text.data);
}

static void warn_if_idle(const struct settings *settings, enum setting_id id, enum setting_id needs)
{
    if (!settings->given[id] || settings->given[needs])
        return;
    char buffer[LOG_LINE_MAX];
    struct text text = text_in(buffer, sizeof buffer);
    text_add(&text, setting_table[id].variable);
    text_add(&text, " has no effect without ");
    text_add(&text, setting_table[needs].variable);
    log_line(LEVEL_WARN, text.data);
}

void settings_warn(const struct settings *settings, char *const *envp)
{
    if (settings->disable || !log_enabled(LEVEL_WARN) || settings_were_checked(envp))
        return;
    for (; envp != NULL && *envp != NULL; envp++)
        warn_if_unknown(*envp);
    // A named pool may have a cap in store.
    if (!settings->given[SETTING_POOL]) {
        warn_if_idle(settings, SETTING_QUOTA_RATE, SETTING_QUOTA);
        warn_if_idle(settings, SETTING_QUOTA_DIRECTION, SETTING_QUOTA);
        warn_if_idle(settings, SETTING_QUOTA_DEVICE, SETTING_QUOTA);
    }
    if (settings->given[SETTING_QUOTA_RESET] && settings->quota_period == RENEWS_NEVER)
        log_line(LEVEL_WARN, "BWTHROTTLE_QUOTA_RESET has no effect unless a quota that renews is "
                             "given too, such as 50GB/month");
    warn_if_idle(settings, SETTING_WEIGHT, SETTING_POOL);
    warn_if_idle(settings, SETTING_PRIORITY, SETTING_POOL);
    for (enum setting_id id = 0; id < SETTING_COUNT; id++)
        if (setting_is(id, TUNES_RETRIES))
            warn_if_idle(settings, id, SETTING_RETRY_CAPACITY);
    // A named pool keeps them for a later `bwthrottlectl set`.
    if (auto_bounds_are_given(&settings->auto_bounds) && !settings_use_auto(settings) &&
        settings->pool[0] == '\0')
        log_line(LEVEL_WARN, "BWTHROTTLE_AUTO_MIN, AUTO_MAX and AUTO_DELAY have no effect without "
                             "a rate of auto");
    if (settings->zone_is_unknown)
        log_line(LEVEL_WARN, "TZ names no time zone on this machine, so the timetable follows UTC");
    policy_warn_hidden(&settings->policy);
}

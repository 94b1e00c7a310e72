#include "core/auto/paths.h"

#include "core/auto/observation.h"

#define ERA_MS 60000
#define IN_USE_MS 2000
#define TRUSTED_MS 2000

static uint32_t hash_of(const uint8_t address[16])
{
    uint32_t hash = 0;
    for (size_t i = 0; i < 16; i++)
        hash = hash * 65599 + address[i];
    return hash;
}

uint32_t paths_key(const uint8_t own_address[16], const uint8_t peer_address[16])
{
    return PATH_KEY(hash_of(own_address), hash_of(peer_address));
}

static uint32_t shorter(uint32_t a_us, uint32_t b_us)
{
    return a_us == 0 || (b_us != 0 && b_us < a_us) ? b_us : a_us;
}

static void shorten(_Atomic uint32_t *word, uint32_t time_us)
{
    STORE_RELAXED(word, shorter(LOAD_RELAXED(word), time_us));
}

static uint32_t take(_Atomic uint32_t *word)
{
    return atomic_exchange_explicit(word, 0, memory_order_relaxed);
}

static uint32_t base_us(const struct auto_path *path)
{
    return shorter(LOAD_RELAXED(&path->base_us[0]), LOAD_RELAXED(&path->base_us[1]));
}

static enum reach reach_of(const struct path_sample *sample)
{
    if (sample->is_loopback)
        return REACH_HOST;
    uint32_t least_us =
        sample->least_round_trip_us ? sample->least_round_trip_us : sample->round_trip_us;
    return least_us != 0 && least_us < PATH_LAN_US ? REACH_LAN : REACH_FAR;
}

static bool is_new_network(const struct paths *paths, uint32_t key)
{
    for (const struct auto_path *path = paths->entries; path < paths->entries + PATHS_MAX; path++)
        if (PATH_OWN_PART(LOAD_RELAXED(&path->key)) == PATH_OWN_PART(key))
            return false;
    return true;
}

// A peer that is first met behind a standing queue would otherwise report that there is none. Half
// of the queue is enough for that, and errs on the side that the next short round trip corrects.
static uint32_t first_base_us(const struct paths *paths, const struct path_sample *sample)
{
    uint32_t delay_us = LOAD_RELAXED(&paths->delay_us) / 2;
    uint32_t trip_us = (uint32_t)max_u64(sample->round_trip_us, sample->least_round_trip_us);
    uint32_t guess_us = trip_us > delay_us ? trip_us - delay_us : 0;
    return shorter(guess_us, sample->least_round_trip_us);
}

static struct auto_path *path_of(struct paths *paths, const struct path_sample *sample)
{
    for (struct auto_path *path = paths->entries; path < paths->entries + PATHS_MAX; path++)
        if (LOAD_RELAXED(&path->key) == sample->key)
            return path;
    if (reach_of(sample) == REACH_FAR && is_new_network(paths, sample->key)) {
        STORE_RELAXED(&paths->delay_us, 0);
        STORE_RELAXED(&paths->has_moved, 1);
    }
    struct auto_path *path = &paths->entries[ADD_RELAXED(&paths->next_entry, 1) % PATHS_MAX];
    STORE_RELAXED(&path->fresh_us, 0);
    STORE_RELAXED(&path->last_us, 0);
    STORE_RELAXED(&path->base_us[0], first_base_us(paths, sample));
    STORE_RELAXED(&path->base_us[1], 0);
    STORE_RELAXED(&path->key, sample->key);
    return path;
}

static bool has_farther_in_use(const struct paths *paths, enum reach reach)
{
    while (++reach < REACHES)
        if (LOAD_RELAXED(&paths->tally[reach].in_use_ms) > 0)
            return true;
    return false;
}

void paths_add(struct paths *paths, const struct path_sample *sample)
{
    struct reach_tally *tally = &paths->tally[reach_of(sample)];
    // A nearer peer uses the rate as the program moves its bytes, whenever they crossed the
    // network.
    bool is_near = has_farther_in_use(paths, reach_of(sample));
    uint32_t bytes =
        (uint32_t)max_i64((int64_t)sample->bytes + (is_near ? sample->backlog_change : 0), 0);
    ADD_RELAXED(&paths->backlog_change, is_near ? 0 : sample->backlog_change);
    ADD_RELAXED(is_near ? &paths->near_bytes : &paths->far_bytes, bytes);
    ADD_RELAXED(&tally->losses, sample->has_loss);
    ADD_RELAXED(&paths->unacknowledged, is_near ? 0 : sample->unacknowledged);
    ADD_RELAXED(&paths->unsent, is_near ? 0 : sample->unsent);
    ADD_RELAXED(&paths->borrowed, sample->is_borrowed);
    if (sample->is_borrowed)
        bytes = PATH_IN_USE_BYTES;
    if (bytes > LOAD_RELAXED(&tally->most_bytes))
        STORE_RELAXED(&tally->most_bytes, bytes);
    // Nobody listens to a nearer peer, and many of them would crowd the others out of the table.
    if (sample->round_trip_us == 0 || is_near)
        return;
    struct auto_path *path = path_of(paths, sample);
    STORE_RELAXED(&path->reach, reach_of(sample));
    // An estimate may be too short. It goes below the base only as far as the kernel has seen.
    uint32_t least_us = shorter(base_us(path), sample->least_round_trip_us);
    // A doubtful one may have missed a rise that another connection has just seen.
    if (!sample->is_doubtful)
        STORE_RELAXED(&paths->trusted_ms, TRUSTED_MS);
    else if (LOAD_RELAXED(&paths->trusted_ms) > 0)
        least_us = (uint32_t)max_u64(least_us, LOAD_RELAXED(&path->last_us));
    uint32_t trip_us =
        (uint32_t)clamp(LOAD_RELAXED(&path->last_us),
                        (int64_t)sample->round_trip_us - sample->slack_us, sample->round_trip_us);
    shorten(&path->fresh_us, (uint32_t)max_u64(trip_us, least_us));
}

void paths_discount(struct paths *paths, uint64_t bytes)
{
    uint32_t near = take(&paths->near_bytes);
    ADD_RELAXED(&paths->near_bytes, near - (uint32_t)min_u64(near, bytes));
}

static uint64_t fade(_Atomic uint32_t *sum)
{
    uint32_t bytes = take(sum);
    ADD_RELAXED(sum, bytes - bytes / 4 - (bytes % 4 != 0));
    return bytes;
}

// The rate is shared by connection within a job and equally among jobs, so the far peers have had
// their part if they keep up by either measure. `usual` and `greediest` are of single connections.
static void judge_rivalry(struct paths *paths, uint64_t usual, uint64_t greediest,
                          struct verdict *verdict)
{
    uint64_t far = fade(&paths->far_bytes), near = fade(&paths->near_bytes);
    uint64_t even = max_u64(far, greediest > usual ? near * usual / greediest : near);
    if (verdict->is_borrowed)
        near = 0;
    verdict->is_pressing = verdict->reach != REACH_NONE && 2 * even >= near;
    if (near > even + even / 4)
        verdict->leftover = (uint32_t)(1000 * (near - even - even / 4) / (far + near));
}

static void judge_traffic(struct paths *paths, uint32_t elapsed_ms, struct verdict *verdict)
{
    uint64_t greediest = 0, farthest = 0;
    for (enum reach reach = REACH_HOST; reach < REACHES; reach++) {
        struct reach_tally *tally = &paths->tally[reach];
        uint32_t bytes = take(&tally->most_bytes);
        uint32_t losses = take(&tally->losses);
        uint64_t usual = (UINT64_C(3) * LOAD_RELAXED(&tally->usual_bytes) + bytes) / 4;
        uint32_t left_ms = (uint32_t)min_u64(LOAD_RELAXED(&tally->in_use_ms), IN_USE_MS);
        // What has been far is near from now on.
        if (left_ms == 0 && bytes >= PATH_IN_USE_BYTES && !has_farther_in_use(paths, reach))
            STORE_RELAXED(&paths->far_bytes, bytes);
        left_ms = bytes >= PATH_IN_USE_BYTES ? IN_USE_MS
                                             : left_ms - (uint32_t)min_u64(left_ms, elapsed_ms);
        STORE_RELAXED(&tally->usual_bytes, (uint32_t)usual);
        STORE_RELAXED(&tally->in_use_ms, left_ms);
        greediest = max_u64(greediest, usual);
        if (left_ms > 0) {
            verdict->reach = reach;
            verdict->has_loss = losses > 0;
            farthest = usual;
        }
    }
    judge_rivalry(paths, farthest, greediest, verdict);
}

// A queue on the link delays every peer. What delays only some is their own affair.
static void judge_delay(struct paths *paths, struct verdict *verdict)
{
    // A doubtful round trip may be from before the route changed, so it is no baseline.
    bool has_trusted = LOAD_RELAXED(&paths->trusted_ms) == TRUSTED_MS;
    for (struct auto_path *path = paths->entries; path < paths->entries + PATHS_MAX; path++) {
        uint32_t round_trip_us = take(&path->fresh_us);
        if (round_trip_us == 0)
            continue;
        // One that is measured too short would look like a queue for minutes, so it takes two.
        uint32_t last_us =
            atomic_exchange_explicit(&path->last_us, round_trip_us, memory_order_relaxed);
        if (has_trusted)
            shorten(&path->base_us[0], (uint32_t)max_u64(round_trip_us, last_us));
        uint32_t delay_us = round_trip_us - shorter(base_us(path), round_trip_us);
        if (LOAD_RELAXED(&path->reach) < verdict->reach ||
            (verdict->is_fresh && delay_us >= verdict->delay_us))
            continue;
        verdict->is_fresh = true;
        verdict->round_trip_us = round_trip_us;
        verdict->delay_us = delay_us;
    }
    if (verdict->is_fresh)
        STORE_RELAXED(&paths->delay_us, verdict->delay_us);
}

static void age(struct paths *paths, uint32_t elapsed_ms)
{
    uint32_t trusted_ms = (uint32_t)min_u64(LOAD_RELAXED(&paths->trusted_ms), TRUSTED_MS);
    STORE_RELAXED(&paths->trusted_ms, trusted_ms - (uint32_t)min_u64(trusted_ms, elapsed_ms));
    if ((uint64_t)ADD_RELAXED(&paths->era_ms, elapsed_ms) + elapsed_ms < ERA_MS)
        return;
    STORE_RELAXED(&paths->era_ms, 0);
    for (struct auto_path *path = paths->entries; path < paths->entries + PATHS_MAX; path++)
        if (LOAD_RELAXED(&path->base_us[0]) != 0)
            STORE_RELAXED(&path->base_us[1], take(&path->base_us[0]));
}

struct verdict paths_judge(struct paths *paths, uint32_t elapsed_ms)
{
    struct verdict verdict = {
        .backlog_change = atomic_exchange_explicit(&paths->backlog_change, 0, memory_order_relaxed),
        .has_moved = take(&paths->has_moved) != 0,
        .unacknowledged = take(&paths->unacknowledged),
        .unsent = take(&paths->unsent),
        .is_borrowed = take(&paths->borrowed) != 0,
    };
    judge_traffic(paths, elapsed_ms, &verdict);
    judge_delay(paths, &verdict);
    age(paths, elapsed_ms);
    return verdict;
}

void paths_rebase(struct paths *paths)
{
    STORE_RELAXED(&paths->delay_us, 0);
    for (struct auto_path *path = paths->entries; path < paths->entries + PATHS_MAX; path++) {
        STORE_RELAXED(&path->base_us[0], 0);
        STORE_RELAXED(&path->base_us[1], 0);
    }
}

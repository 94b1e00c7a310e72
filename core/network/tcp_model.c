#include "core/network/tcp_model.h"

#include "core/base/base.h"

// Linux's constants.
#define INITIAL_WINDOW 10
#define LEAST_THRESHOLD 2
#define DUPLICATE_ACKS 3
#define BETA 0.7
#define CUBIC_PER_S3 0.4
#define RENO_PER_ROUND (3 * (1 - BETA) / (1 + BETA))
#define TIMEOUT_MARGIN_NS (200 * NS_PER_MS)
#define TIMEOUT_MAX_NS (120 * NS_PER_S)
#define PROBE_MARGIN_NS (2 * NS_PER_MS)
#define SYN_TIMEOUT_NS NS_PER_S

#define WINDOW_MAX 65536
#define RTT_MIN_NS (NS_PER_MS / 4)

// A segment that is lost this often is let through, so that every stall has an end.
#define TRIES_MAX 15

// The first TRIES_MAX throws for a segment are for its copies.
enum {
    THROW_ACK = TRIES_MAX,
    THROWS_PER_SEGMENT,
};

void tcp_model_init(struct tcp_model *model, enum direction way, struct dice dice)
{
    *model = (struct tcp_model){
        .way = way, .dice = dice, .window = INITIAL_WINDOW, .threshold = WINDOW_MAX};
}

int64_t tcp_model_rtt_ns(const struct tcp_model *model, const struct conditions *conditions)
{
    return max_i64(conditions->latency_ns + model->path_rtt_ns, RTT_MIN_NS);
}

int64_t tcp_model_timeout_ns(const struct tcp_model *model, const struct conditions *conditions)
{
    return tcp_model_rtt_ns(model, conditions) + TIMEOUT_MARGIN_NS;
}

static bool is_lost(const struct tcp_model *model, const struct conditions *conditions,
                    uint64_t segment, unsigned throw)
{
    enum direction way = (throw == THROW_ACK) == (model->way == UP) ? DOWN : UP;
    return conditions_lose(conditions, way, model->dice, segment * THROWS_PER_SEGMENT + throw);
}

static double at_least(double value, double least)
{
    return value > least ? value : least;
}

static double at_most(double value, double most)
{
    return value < most ? value : most;
}

static double cubic_rise(int64_t time_ns)
{
    double seconds = (double)time_ns / (double)NS_PER_S;
    return CUBIC_PER_S3 * seconds * seconds * seconds;
}

// By bisection, which spares a dependency on libm.
static int64_t time_to_rise_ns(double segments)
{
    int64_t time_ns = 0;
    for (int64_t step_ns = 64 * NS_PER_S; step_ns >= NS_PER_MS; step_ns /= 2) {
        if (cubic_rise(time_ns + step_ns) <= segments)
            time_ns += step_ns;
    }
    return time_ns;
}

// In slow start, the segments before the lost one have raised the window by the time that it is
// missed.
static void shrink(struct tcp_model *model)
{
    double window = model->window;
    if (window < model->threshold && model->first_loss > 0)
        window += model->first_loss - 1;
    model->peak = window < model->peak ? window * (1 + BETA) / 2 : window;
    model->threshold = at_least((unsigned)(window * BETA), LEAST_THRESHOLD);
    model->window = model->has_timed_out ? LEAST_THRESHOLD : model->threshold;
    model->reno_window = model->threshold;
    model->growth_ns = 0;
    model->plateau_ns = time_to_rise_ns(model->peak - model->threshold);
}

static void grow(struct tcp_model *model, int64_t rtt_ns)
{
    if (model->window < model->threshold) {
        model->window =
            at_most(at_least(2.0 * model->round_segments, model->window), model->threshold);
    } else if (model->round_segments + 1 > model->window) {
        model->growth_ns += rtt_ns;
        model->reno_window += RENO_PER_ROUND;
        double cubic = model->peak + cubic_rise(model->growth_ns + rtt_ns - model->plateau_ns);
        double target = at_least(at_least(cubic, model->reno_window), model->window);
        model->window = at_most(at_most(target, 1.5 * model->window), WINDOW_MAX);
    }
}

// The copies of lost segments take their part of the next window.
static void end_round(struct tcp_model *model, int64_t rtt_ns, int64_t now_ns)
{
    bool has_lost = model->round_losses > 0 || model->has_timed_out;
    if (has_lost)
        shrink(model);
    else if (!model->is_recovering)
        grow(model, rtt_ns);
    model->is_recovering = has_lost && !model->has_timed_out;
    model->round_segments =
        model->is_recovering ? (unsigned)at_most(model->round_losses, model->window - 1) : 0;
    model->first_loss = model->round_losses = 0;
    model->has_timed_out = false;

    int64_t timeout_ns = rtt_ns + TIMEOUT_MARGIN_NS;
    for (int64_t idle_ns = now_ns - model->round_end_ns;
         idle_ns > timeout_ns && model->window > INITIAL_WINDOW; idle_ns -= timeout_ns)
        model->window = at_least(model->window / 2, INITIAL_WINDOW);
    model->round_end_ns = 0;
}

unsigned tcp_model_room(struct tcp_model *model, const struct conditions *conditions,
                        int64_t now_ns)
{
    if (model->round_end_ns != 0 && now_ns >= model->round_end_ns)
        end_round(model, tcp_model_rtt_ns(model, conditions), now_ns);
    unsigned window = (unsigned)model->window;
    return window > model->round_segments ? window - model->round_segments : 0;
}

static int64_t probe_ns(int64_t rtt_ns)
{
    return min_i64(2 * rtt_ns + PROBE_MARGIN_NS, rtt_ns + TIMEOUT_MARGIN_NS);
}

// Of the segments after this one, how many tell the sender of the gap.
static unsigned count_duplicate_acks(const struct tcp_model *model,
                                     const struct conditions *conditions, uint64_t followers)
{
    unsigned count = 0;
    for (uint64_t i = 1; i <= followers && count < DUPLICATE_ACKS; i++)
        count += !is_lost(model, conditions, model->segments + i, 0) &&
                 !is_lost(model, conditions, model->segments + i, THROW_ACK);
    return count;
}

static struct fate repair(struct tcp_model *model, const struct conditions *conditions,
                          uint64_t followers)
{
    int64_t rtt_ns = tcp_model_rtt_ns(model, conditions);
    int64_t timeout_ns = tcp_model_timeout_ns(model, conditions);
    uint64_t in_flight = min_u64(followers, (uint64_t)model->window - 1);
    unsigned duplicate_acks = count_duplicate_acks(model, conditions, in_flight);
    struct fate fate = {.awaits_timer = followers == 0};
    if (duplicate_acks > 0)
        fate.stall_ns = rtt_ns + (duplicate_acks < DUPLICATE_ACKS ? rtt_ns / 4 : 0);
    else if (in_flight > 0)
        fate.stall_ns = probe_ns(rtt_ns) + rtt_ns; // the probe is another segment
    else
        fate.stall_ns = model->round_segments > 2 ? probe_ns(rtt_ns) : timeout_ns;

    // A copy that is lost is missed only if new segments follow it.
    bool is_followed = followers >= (uint64_t)model->window && model->window * BETA >= 3;
    for (unsigned try = 1; try < TRIES_MAX && is_lost(model, conditions, model->segments, try);
         try++) {
        if (is_followed && try == 1) {
            fate.stall_ns += rtt_ns;
            continue;
        }
        fate.stall_ns += timeout_ns;
        timeout_ns = min_i64(2 * timeout_ns, TIMEOUT_MAX_NS);
        model->has_timed_out = true;
    }
    if (!fate.awaits_timer && (duplicate_acks == 0 || model->has_timed_out))
        model->round_end_ns += fate.stall_ns;
    return fate;
}

// The peer acknowledges every other segment, and any one of those answers keeps the sender going.
static bool loses_every_ack(const struct tcp_model *model, const struct conditions *conditions)
{
    for (unsigned i = 0; i < model->round_segments; i += 2) {
        if (!is_lost(model, conditions, model->segments - i, THROW_ACK))
            return false;
    }
    return true;
}

struct fate tcp_model_send(struct tcp_model *model, const struct conditions *conditions,
                           int64_t now_ns, uint64_t followers)
{
    struct fate fate = {0};
    int64_t rtt_ns = tcp_model_rtt_ns(model, conditions);
    if (model->round_end_ns == 0)
        model->round_end_ns = now_ns + rtt_ns;
    model->round_segments++;
    if (is_lost(model, conditions, model->segments, 0)) {
        fate = repair(model, conditions, followers);
        if (model->round_losses++ == 0)
            model->first_loss = model->round_segments;
    } else if (model->round_segments == (unsigned)model->window && model->round_losses == 0 &&
               loses_every_ack(model, conditions)) {
        model->round_end_ns += probe_ns(rtt_ns);
    }
    model->segments++;
    return fate;
}

int64_t tcp_model_handshake_ns(const struct conditions *conditions, struct dice dice)
{
    struct dice delays = dice_for(dice, 0);
    int64_t time_ns = conditions_delay_ns(conditions, UP, delays, UP) +
                      conditions_delay_ns(conditions, DOWN, delays, DOWN);
    int64_t timeout_ns = SYN_TIMEOUT_NS;
    for (uint64_t try = 0;
         try < TRIES_MAX && (conditions_lose(conditions, UP, dice, 2 * try) ||
                             conditions_lose(conditions, DOWN, dice, 2 * try + 1));
         try++) {
        time_ns += timeout_ns;
        timeout_ns = min_i64(2 * timeout_ns, TIMEOUT_MAX_NS);
    }
    return time_ns;
}

#include "core/network/silence.h"

#include "core/base/base.h"

int64_t silence_deadline_ns(const struct silence *silence, const struct patience *patience)
{
    int64_t timeout_ns = patience->user_timeout_ns;
    // No probe is sent while bytes are.
    if (silence->sent_ns != NEVER_NS)
        return timeout_ns > 0 ? silence->sent_ns + timeout_ns : NEVER_NS;
    if (!patience->keeps_alive || patience->idle_ns <= 0 || patience->interval_ns <= 0)
        return NEVER_NS;
    // Until the silence began, each probe was answered.
    int64_t answered = max_i64(silence->began_ns - silence->heard_ns, 0) / patience->idle_ns;
    int64_t first_lost_ns = silence->heard_ns + (answered + 1) * patience->idle_ns;
    int64_t probes = patience->probes;
    if (timeout_ns > 0)
        probes = max_i64((timeout_ns - patience->idle_ns - 1) / patience->interval_ns + 1, 1);
    return first_lost_ns + probes * patience->interval_ns;
}

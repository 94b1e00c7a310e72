#include "shim/socket/trace.h"

#include <string.h>

#include "shim/state/process.h"
#include "shim/sys/kernel_call.h"

#define MESSAGE_MAX 256

static void add_process(struct text *text)
{
    text_add_quoted(text, program_invocation_short_name, strlen(program_invocation_short_name));
    text_add(text, "[");
    text_add_number(text, (uint64_t)KERNEL(SYS_getpid));
    text_add(text, "]: ");
}

static void add_rates(struct text *text, uint64_t up, uint64_t down)
{
    text_add(text, "up ");
    text_add_rate(text, up);
    text_add(text, ", down ");
    text_add_rate(text, down);
}

void trace_start(void)
{
    if (!log_enabled(LEVEL_INFO))
        return;
    char message[MESSAGE_MAX];
    struct text text = text_in(message, sizeof(message));
    add_process(&text);
    if (!process_is_limiting())
        text_add(&text, "no bandwidth limit is set");
    for (unsigned i = 0; process_is_limiting() && i < process.throttle.pool_count; i++) {
        const struct pool_view *view = &process.throttle.pools[i];
        text_add(&text, i > 0 ? "; within " : "");
        add_rates(&text, rate_source_pace(&view->pool_state->main[UP]).rate,
                  rate_source_pace(&view->pool_state->main[DOWN]).rate);
        text_add(&text, view->shared ? ", shared" : "");
    }
    log_line(LEVEL_INFO, message);
}

void trace_socket(const struct sock *sock, int fd, const char *event)
{
    if (LIKELY(!log_enabled(LEVEL_DEBUG)))
        return;
    char message[MESSAGE_MAX];
    struct text text = text_in(message, sizeof(message));
    const struct route_direction *side = &sock_route(sock)->direction[UP];
    add_process(&text);
    text_add(&text, "socket ");
    text_add_number(&text, (uint64_t)fd);
    text_add(&text, " ");
    text_add(&text, event);
    if (side->aimed) {
        text_add(&text, ", peer ");
        endpoint_describe(&side->peer, &text);
    }
    text_add(&text, ": ");
    add_rates(&text, chain_rate(flow_chain(&sock->flow[UP])),
              chain_rate(flow_chain(&sock->flow[DOWN])));
    log_line(LEVEL_DEBUG, message);
}

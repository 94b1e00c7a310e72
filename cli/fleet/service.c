#include "cli/fleet/service.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "cli/fleet/agent.h"
#include "cli/fleet/board.h"
#include "cli/fleet/group.h"
#include "core/base/log.h"

// A list of hosts costs Redis more the longer it is, so each host of a large group asks less often.
#define HOST_LIST_AGE_PER_HOST_NS (75 * NS_PER_MS)
#define WATCH_EVERY_NS NS_PER_S

struct service {
    const struct service_config *config;
    struct agent agent;
    struct board board;
    bool is_failing;
    int64_t watch_due_ns;
    sigset_t stop_signals;
};

static int64_t now_ns(const struct service *service)
{
    return service->config->pool->home.now_ns();
}

static void add_rates(struct text *text, const uint64_t rate[DIRECTIONS])
{
    text_add_rate(text, rate[UP]);
    if (rate[UP] == rate[DOWN])
        return;
    text_add(text, " up and ");
    text_add_rate(text, rate[DOWN]);
    text_add(text, " down");
}

static bool are_equal(const uint64_t one[DIRECTIONS], const uint64_t other[DIRECTIONS])
{
    return one[UP] == other[UP] && one[DOWN] == other[DOWN];
}

static void log_rate(const struct service *service, const uint64_t rate[DIRECTIONS])
{
    const struct service_config *config = service->config;
    char buffer[LOG_LINE_MAX];
    struct text text = text_in(buffer, sizeof buffer);
    text_add(&text, "the rate of group ");
    text_add_quoted(&text, config->identity.group, strlen(config->identity.group));
    text_add(&text, service->agent.revision == REVISION_NONE ? " is " : " is now ");
    add_rates(&text, rate);
    if (!are_equal(rate, config->rate)) {
        text_add(&text, ", but this host's --rate is ");
        add_rates(&text, config->rate);
        text_add(&text, "; using the group's (fleet --set-rate changes it)");
    }
    log_line(LEVEL_WARN, buffer);
}

// `reason` is NULL when Redis has answered. Only a change is logged.
static void note_contact(struct service *service, const char *reason)
{
    if (service->is_failing == (reason != NULL))
        return;
    service->is_failing = reason != NULL;
    char buffer[LOG_LINE_MAX];
    struct text text = text_in(buffer, sizeof buffer);
    text_add(&text, reason ? "cannot use Redis at " : "Redis at ");
    url_describe(service->config->connection->url, &text);
    if (reason != NULL) {
        text_add(&text, " (");
        text_add(&text, reason);
        text_add(&text, "); going on at a safe share");
    } else {
        text_add(&text, " answers; the group sets the share again");
    }
    log_line(LEVEL_WARN, buffer);
}

static bool wants_host_list(const struct service *service)
{
    const struct board *board = &service->board;
    return service->is_failing || service->agent.revision == REVISION_NONE ||
           now_ns(service) - board->host_list_ns >=
               (int64_t)board->host_list.count * HOST_LIST_AGE_PER_HOST_NS;
}

static bool step(struct service *service, struct text *why)
{
    struct board *board = &service->board;
    struct host_list *host_list = wants_host_list(service) ? &board->host_list : NULL;
    struct claim claim = agent_claim(&service->agent, now_ns(service));
    struct grant grant;
    if (!group_step(service->config->connection, &board->identity, &claim, &grant, host_list, why))
        return false;
    if (host_list != NULL)
        board->host_list_ns = service->agent.claimed_ns;
    if (!are_equal(grant.rate, claim.rate))
        log_rate(service, grant.rate);
    agent_accept(&service->agent, &grant, now_ns(service));
    return true;
}

static void publish(struct service *service)
{
    struct board *board = &service->board;
    for (int i = 0; i < DIRECTIONS; i++) {
        board->rate[i] = service->agent.directions[i].rate;
        board->share[i] = service->agent.directions[i].share;
    }
    board->hosts = service->agent.hosts;
    board->is_connected = !service->is_failing;
    board_publish(service->config->pool, board);
}

// Some systems empty /dev/shm when a user logs out. The board is not among what moves with a pool.
static bool follow_pool(struct service *service)
{
    struct shared_pool *pool = service->config->pool;
    uint64_t inode = pool->inode;
    if (now_ns(service) < service->watch_due_ns)
        return true;
    service->watch_due_ns = now_ns(service) + WATCH_EVERY_NS;
    if (!shared_follow(pool))
        return false;
    if (pool->inode == inode)
        return true;
    log_line(LEVEL_INFO, "the pool's file was deleted, and has been made again");
    return shared_set_persistent(pool, true) && shared_reserve_board(pool, TEXT_UNHEARD) &&
           board_claim(pool) == 0;
}

// False if a signal came first.
static bool sleep_until(const struct service *service, int64_t deadline_ns)
{
    int64_t duration_ns = max_i64(0, deadline_ns - now_ns(service));
    struct timespec span = {duration_ns / NS_PER_S, duration_ns % NS_PER_S};
    return sigtimedwait(&service->stop_signals, NULL, &span) < 0;
}

// A signal that is ignored, as under nohup, stays so.
static void hold_signals(struct service *service)
{
    static const int stoppers[] = {SIGTERM, SIGINT, SIGHUP};
    sigemptyset(&service->stop_signals);
    for (size_t i = 0; i < COUNT_OF(stoppers); i++) {
        struct sigaction action;
        if (sigaction(stoppers[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&service->stop_signals, stoppers[i]);
    }
    sigprocmask(SIG_BLOCK, &service->stop_signals, NULL);
}

// An agent that takes over from a killed one is the same host to the group, and keeps its lease.
static bool take_over(struct service *service, struct text *why)
{
    const struct service_config *config = service->config;
    struct board *board = &service->board;
    struct identity identity = config->identity;
    bool had_agent = board_read(config->pool, board);
    bool keeps_pool = config->created_pool || !shared_is_persistent(config->pool) ||
                      (had_agent && board->keeps_pool);
    uint64_t random;
    if (had_agent && strcmp(board->identity.group, identity.group) == 0) {
        memcpy(identity.id, board->identity.id, sizeof identity.id);
        agent_inherit(&service->agent, board->share, board->hosts);
    } else if (getentropy(&random, sizeof random) == 0) {
        snprintf(identity.id, sizeof identity.id, "%016" PRIx64, random);
    } else {
        return text_refuse(why, "the system gives no random bytes for this host's id");
    }
    memset(board, 0, offsetof(struct board, host_list.hosts));
    board->identity = identity;
    board->keeps_pool = keeps_pool;
    // If the agent is killed, a job that starts later must still find a limit.
    shared_set_persistent(config->pool, true);
    return true;
}

static void retire(struct service *service)
{
    const struct service_config *config = service->config;
    char buffer[LOG_LINE_MAX];
    struct text text = text_in(buffer, sizeof buffer);
    agent_retire(&service->agent, now_ns(service));
    // Where this fails, the lease runs out instead.
    if (!service->is_failing)
        group_leave(config->connection, &service->board.identity, &text);
    board_clear(config->pool);
    // The floor must end with the pool's last member.
    if (shared_state_has(config->pool, STATE_STORED))
        shared_leave_to_store(config->pool);
    else if (service->board.keeps_pool)
        shared_set_persistent(config->pool, false);

    const struct agent_direction *directions = service->agent.directions;
    text = text_in(buffer, sizeof buffer);
    text_add(&text, "left the group; what still runs in the pool is held to ");
    add_rates(&text, (uint64_t[]){directions[UP].share, directions[DOWN].share});
    log_line(LEVEL_INFO, buffer);
}

// False if the pool was lost.
static bool serve(struct service *service)
{
    int64_t next_ns;
    do {
        if (now_ns(service) >= service->agent.step_due_ns) {
            char buffer[LOG_LINE_MAX];
            struct text why = text_in(buffer, sizeof buffer);
            note_contact(service, step(service, &why) ? NULL : buffer);
        }
        next_ns = agent_tick(&service->agent, now_ns(service));
        publish(service);
        if (!follow_pool(service))
            return false;
    } while (sleep_until(service, next_ns));
    return true;
}

bool service_run(const struct service_config *config, struct text *why)
{
    static struct service service;
    struct pool_state *pool_state = &config->pool->page->pool_state;
    if (!shared_reserve_board(config->pool, why))
        return false;
    pid_t other = board_claim(config->pool);
    if (other != 0) {
        text_add(why, "the pool already has a fleet agent, process ");
        text_add_number(why, (uint64_t)other);
        return false;
    }
    service.config = config;
    hold_signals(&service);
    agent_init(&service.agent, pool_state->main, &pool_state->lease, config->rate,
               now_ns(&service));
    if (!take_over(&service, why))
        return false;
    // Redis was out of reach a moment ago, so the pool need not wait for another try.
    if (config->connection->context == NULL)
        agent_tick(&service.agent, now_ns(&service));
    bool has_pool = serve(&service);
    retire(&service);
    return has_pool ||
           text_refuse(why, "the pool's file was deleted and cannot be made again, so new "
                            "programs would be outside the group's rate; start this agent again");
}

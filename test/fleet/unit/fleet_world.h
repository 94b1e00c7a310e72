// Hosts with real agents, made-up traffic and a fake clock, around a real Redis that runs the real
// script. Only the script's TIME is replaced.
#ifndef TEST_UNIT_FLEET_WORLD_H
#define TEST_UNIT_FLEET_WORLD_H

#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>

#include "cli/fleet/agent.h"
#include "cli/fleet/group.h"
#include "test/support/check.h"

#define WORLD_HOSTS 50
#define TICK_NS (10 * NS_PER_MS)
#define GREEDY 1e18

struct traffic {
    double rate; // what the program offers, or GREEDY
    int64_t lump_ns;
    double backlog;
    double tokens;
    double passed;
};

struct sim_platform {
    bool is_up;
    bool has_agent;
    bool is_cut_off;
    bool loses_answers;
    struct identity identity;
    struct rate_source sources[DIRECTIONS];
    struct lease lease;
    struct agent agent;
    int64_t wake_ns;
    struct traffic traffic[DIRECTIONS];
};

static struct {
    int64_t now_ns;
    int64_t server_offset_ns;
    struct url url;
    struct connection connection;
    redisContext *admin;
    struct sim_platform hosts[WORLD_HOSTS];
    uint64_t peak_shares[DIRECTIONS]; // the most that was ever in force at once
} world;

static inline void redis_do(const char *command)
{
    redisReply *reply = redisCommand(world.admin, command);
    CHECK(reply != NULL && reply->type != REDIS_REPLY_ERROR);
    freeReplyObject(reply);
}

static inline void start_redis(const char *path)
{
    pid_t pid = fork();
    CHECK(pid >= 0);
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        execlp("redis-server", "redis-server", "--port", "0", "--unixsocket", path, "--save", "",
               "--logfile", "/dev/null", (char *)NULL);
        _exit(errno == ENOENT ? CHECK_SKIPPED : EXIT_FAILURE);
    }
    for (world.admin = redisConnectUnix(path); world.admin->err; redisReconnect(world.admin)) {
        int status = 0;
        if (waitpid(pid, &status, WNOHANG) == pid) {
            CHECK_EQ(WEXITSTATUS(status), CHECK_SKIPPED);
            check_skip("redis-server is not installed");
        }
        usleep(2000);
    }
}

static inline void world_begin(void)
{
    static char script[32768];
    snprintf(script, sizeof script, "%s%s",
             "local real = redis local redis = {error_reply = real.error_reply} "
             "function redis.call(name, ...) if name ~= 'TIME' then return real.call(name, ...) "
             "end local ms = real.call('GET', 'ms') return {math.floor(ms / 1000), "
             "ms % 1000 * 1000} end ",
             group_script);
    char directory[] = "/tmp/fleet-XXXXXX";
    CHECK(mkdtemp(directory) != NULL);
    snprintf(world.url.path, sizeof world.url.path, "%s/socket", directory);
    start_redis(world.url.path);
    world.now_ns = 1000 * NS_PER_S;
    world.server_offset_ns = 1800000000 * NS_PER_S;
    world.connection = (struct connection){.url = &world.url, .script = script};
    world.connection.context = redisConnectUnix(world.url.path);
    unlink(world.url.path);
    rmdir(directory);
}

static inline void set_server_clock(void)
{
    char command[64];
    snprintf(command, sizeof command, "SET ms %lld",
             (long long)((world.now_ns + world.server_offset_ns) / NS_PER_MS));
    redis_do(command);
}

static inline bool send_claim(const struct sim_platform *host, const struct claim *claim,
                              struct grant *grant, struct host_list *host_list, struct text *why)
{
    set_server_clock();
    return group_step(&world.connection, &host->identity, claim, grant, host_list, why);
}

static inline void run_agent(struct sim_platform *host)
{
    if (world.now_ns >= host->agent.step_due_ns) {
        char buffer[512];
        struct text why = text_in(buffer, sizeof buffer);
        struct claim claim = agent_claim(&host->agent, world.now_ns);
        struct grant grant;
        if (!host->is_cut_off && !send_claim(host, &claim, &grant, NULL, &why))
            CHECK_STR(buffer, "");
        else if (!host->is_cut_off && !host->loses_answers)
            agent_accept(&host->agent, &grant, world.now_ns);
    }
    host->wake_ns = agent_tick(&host->agent, world.now_ns);
}

static inline uint64_t share_of(int index, enum direction direction)
{
    return LOAD_RELAXED(&world.hosts[index].sources[direction].rate);
}

static inline uint64_t shares_in_force(enum direction direction)
{
    uint64_t sum = 0;
    for (int i = 0; i < WORLD_HOSTS; i++)
        sum += world.hosts[i].is_up ? share_of(i, direction) : 0;
    return sum;
}

static inline void note_peak(void)
{
    for (int way = 0; way < DIRECTIONS; way++)
        world.peak_shares[way] = max_u64(world.peak_shares[way], shares_in_force(way));
}

static inline struct sim_platform *join_at(int index, uint64_t up, uint64_t down)
{
    struct sim_platform *host = &world.hosts[index];
    static unsigned ids;
    *host = (struct sim_platform){.is_up = true, .has_agent = true, .identity.group = "test"};
    snprintf(host->identity.host, sizeof host->identity.host, "host%d", index);
    snprintf(host->identity.id, sizeof host->identity.id, "%u", ids++);
    for (int way = 0; way < DIRECTIONS; way++)
        rate_source_init(&host->sources[way], 1, (struct burst){0});
    agent_init(&host->agent, host->sources, &host->lease, (uint64_t[]){up, down}, world.now_ns);
    run_agent(host);
    note_peak();
    return host;
}

static inline void leave(int index)
{
    char buffer[512];
    struct text why = text_in(buffer, sizeof buffer);
    world.hosts[index].is_up = false;
    set_server_clock();
    CHECK(group_leave(&world.connection, &world.hosts[index].identity, &why));
}

// It writes a lump every `lump_ms`, and catches up when it has been held back.
static inline void offer(int index, enum direction direction, double rate, int lump_ms)
{
    struct traffic *traffic = &world.hosts[index].traffic[direction];
    traffic->rate = rate;
    traffic->lump_ns = max_i64(lump_ms * NS_PER_MS, TICK_NS);
    traffic->backlog = 0;
}

static inline void move_traffic(struct traffic *traffic, struct rate_source *source)
{
    const double tick_s = (double)TICK_NS / (double)NS_PER_S;
    struct pace pace = rate_source_pace(source);
    double rate = pace.rate == RATE_PAUSED ? 0 : (double)(pace.rate ? pace.rate : RATE_MAX);
    if (traffic->rate > 0 && world.now_ns % traffic->lump_ns == 0)
        traffic->backlog += traffic->rate * (double)traffic->lump_ns / (double)NS_PER_S;
    double burst = rate * (double)pace.depth_ns / (double)NS_PER_S;
    traffic->tokens = (traffic->tokens < burst ? traffic->tokens : burst) + rate * tick_s;
    uint64_t moved =
        (uint64_t)(traffic->backlog < traffic->tokens ? traffic->backlog : traffic->tokens);
    traffic->backlog -= (double)moved;
    traffic->tokens -= (double)moved;
    traffic->passed += (double)moved;
    ADD_RELAXED(&source->bytes, moved);
    ADD_RELAXED(&source->waited_ns, traffic->backlog >= 1 ? TICK_NS : 0);
}

static inline void run_ms(int duration_ms)
{
    for (int64_t end_ns = world.now_ns + duration_ms * NS_PER_MS; world.now_ns < end_ns;) {
        world.now_ns += TICK_NS;
        for (struct sim_platform *host = world.hosts; host < world.hosts + WORLD_HOSTS; host++) {
            for (int way = 0; way < DIRECTIONS && host->is_up; way++)
                move_traffic(&host->traffic[way], &host->sources[way]);
            lease_enforce(&host->lease, host->sources, world.now_ns);
        }
        for (struct sim_platform *host = world.hosts; host < world.hosts + WORLD_HOSTS; host++) {
            if (host->is_up && host->has_agent && world.now_ns >= host->wake_ns) {
                run_agent(host);
                note_peak();
            }
        }
    }
}

// Runs for that long, and returns the bytes per second of all hosts together.
static inline double measure(enum direction direction, int duration_ms)
{
    double sum = 0;
    for (int i = 0; i < WORLD_HOSTS; i++)
        world.hosts[i].traffic[direction].passed = 0;
    run_ms(duration_ms);
    for (int i = 0; i < WORLD_HOSTS; i++)
        sum += world.hosts[i].traffic[direction].passed;
    return sum * 1000 / duration_ms;
}

#endif

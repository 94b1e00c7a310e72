#include "cli/fleet/group.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// It takes the digest, and the group's name twice. hiredis sends each %s within one argument, so no
// name can be taken for a command.
//
// The version stands for the records and the rules in group.lua. The braces put both of a group's
// keys in one slot of a cluster.
#define CALL "EVALSHA %s 2 bwthrottle:v1:{%s}:group bwthrottle:v1:{%s}:hosts"
#define PAIR " %" PRIu64 " %" PRIu64

enum {
    STEP_REVISION,
    STEP_RATE,
    STEP_SHARE = STEP_RATE + DIRECTIONS,
    STEP_HOSTS = STEP_SHARE + DIRECTIONS,
    STEP_SETTLING,
    STEP_SHORT,
    STEP_SERVER_MS,
    STEP_HOST_LIST,
    STEP_FIELDS,
};

enum {
    ROW_ID,
    ROW_NAME,
    ROW_LOST,
    ROW_SHARE,
    ROW_DEMAND = ROW_SHARE + DIRECTIONS,
    ROW_FIELDS = ROW_DEMAND + DIRECTIONS,
};

static bool read_number(const redisReply *reply, uint64_t max, uint64_t *number)
{
    *number = (uint64_t)reply->integer;
    return reply->type == REDIS_REPLY_INTEGER && *number <= max;
}

static bool read_pair(redisReply *const *fields, uint64_t pair[DIRECTIONS])
{
    return read_number(fields[UP], RATE_MAX, &pair[UP]) &&
           read_number(fields[DOWN], RATE_MAX, &pair[DOWN]);
}

static bool finish(redisReply *reply, bool is_understood, struct text *why)
{
    freeReplyObject(reply);
    return is_understood || text_refuse(why, "its answer makes no sense");
}

static bool finish_number(redisReply *reply, uint64_t *number, struct text *why)
{
    return reply != NULL && finish(reply, read_number(reply, INT64_MAX, number), why);
}

bool group_hello(struct connection *connection, const char *group, struct text *why)
{
    redisReply *reply =
        connection_run(connection, why, CALL " hello", connection->digest, group, group);
    return finish_number(reply, &(uint64_t){0}, why);
}

bool group_leave(struct connection *connection, const struct identity *identity, struct text *why)
{
    redisReply *reply = connection_run(connection, why, CALL " leave %s", connection->digest,
                                       identity->group, identity->group, identity->id);
    return finish_number(reply, &(uint64_t){0}, why);
}

bool group_set_rate(struct connection *connection, const char *group,
                    const uint64_t rate[DIRECTIONS], uint64_t *hosts, struct text *why)
{
    redisReply *reply = connection_run(connection, why, CALL " rate" PAIR, connection->digest,
                                       group, group, rate[UP], rate[DOWN]);
    return finish_number(reply, hosts, why);
}

// A share of 0 would lift the limit, so it is believed only where the group has none.
static bool is_within_rate(const struct grant *grant, enum direction direction)
{
    return grant->share[direction] <= grant->rate[direction] &&
           (grant->share[direction] > 0 || grant->rate[direction] == RATE_UNLIMITED);
}

static bool read_grant(const redisReply *reply, struct grant *grant)
{
    if (reply->type != REDIS_REPLY_ARRAY || reply->elements != STEP_FIELDS)
        return false;
    redisReply *const *fields = reply->element;
    grant->revision = fields[STEP_REVISION]->integer;
    grant->settling = fields[STEP_SETTLING]->integer != 0;
    grant->is_short = fields[STEP_SHORT]->integer != 0;
    return read_pair(&fields[STEP_RATE], grant->rate) &&
           read_pair(&fields[STEP_SHARE], grant->share) &&
           read_number(fields[STEP_SERVER_MS], INT64_MAX, &grant->server_ms) &&
           read_number(fields[STEP_HOSTS], UINT32_MAX, &grant->hosts) &&
           is_within_rate(grant, UP) && is_within_rate(grant, DOWN);
}

static bool read_row(const redisReply *row, struct listed_host *host)
{
    if (row->type != REDIS_REPLY_ARRAY || row->elements != ROW_FIELDS)
        return false;
    redisReply *const *fields = row->element;
    if (fields[ROW_ID]->type != REDIS_REPLY_STRING || fields[ROW_NAME]->type != REDIS_REPLY_STRING)
        return false;
    *host = (struct listed_host){.is_lost = fields[ROW_LOST]->integer != 0};
    snprintf(host->id, sizeof host->id, "%s", fields[ROW_ID]->str);
    snprintf(host->name, sizeof host->name, "%s", fields[ROW_NAME]->str);
    return read_pair(&fields[ROW_SHARE], host->share) &&
           read_pair(&fields[ROW_DEMAND], host->demand);
}

static int by_name(const void *left, const void *right)
{
    const struct listed_host *one = left;
    const struct listed_host *other = right;
    int order = strverscmp(one->name, other->name);
    return order != 0 ? order : strcmp(one->id, other->id);
}

static void read_host_list(const redisReply *rows, struct host_list *host_list)
{
    host_list->count = 0;
    for (size_t i = 0; i < rows->elements && host_list->count < FLEET_HOSTS_MAX; i++)
        host_list->count += read_row(rows->element[i], &host_list->hosts[host_list->count]);
    qsort(host_list->hosts, host_list->count, sizeof *host_list->hosts, by_name);
}

bool group_step(struct connection *connection, const struct identity *identity,
                const struct claim *claim, struct grant *grant, struct host_list *host_list,
                struct text *why)
{
    redisReply *reply = connection_run(
        connection, why, CALL " step %s %s %" PRId64 " %" PRId64 PAIR PAIR PAIR " %d",
        connection->digest, identity->group, identity->group, identity->id, identity->host,
        claim->sequence, claim->revision, claim->rate[UP], claim->rate[DOWN], claim->share[UP],
        claim->share[DOWN], claim->demand[UP], claim->demand[DOWN], host_list != NULL);
    if (reply == NULL)
        return false;
    bool is_understood = read_grant(reply, grant);
    if (is_understood && host_list != NULL)
        read_host_list(reply->element[STEP_HOST_LIST], host_list);
    return finish(reply, is_understood, why);
}

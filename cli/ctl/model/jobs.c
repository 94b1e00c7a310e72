#include "cli/ctl/model/jobs.h"

#include <stdlib.h>
#include <string.h>

#include "cli/sys/clock.h"

const char *const socket_limit_flags[SOCKET_LIMITS] = {"per-conn", "per-host", "per-client"};
const char *const socket_limit_keys[SOCKET_LIMITS] = {"per_conn", "per_host", "per_client"};

static int by_pid(const void *left, const void *right)
{
    pid_t one = ((const struct shared_job *)left)->pid;
    pid_t other = ((const struct shared_job *)right)->pid;
    return (one > other) - (one < other);
}

const struct shared_job *job_list_find(const struct job_list *list, uint32_t id)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->jobs[i].id == id)
            return &list->jobs[i];
    return NULL;
}

static uint64_t wider_rate(uint64_t one, uint64_t other)
{
    return narrower_rate(one, other) == one ? other : one;
}

static void compare_limits(struct job_list *list, const struct job_board *board,
                           enum socket_limit limit)
{
    list->differs[limit] = false;
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        uint64_t *widest = &list->rate[limit][direction];
        *widest = list->count > 0 ? list->jobs[0].terms.rate[limit][direction]
                                  : min_u64(LOAD_RELAXED(&board->rate[limit][direction]), RATE_MAX);
        for (size_t i = 1; i < list->count; i++) {
            uint64_t rate = list->jobs[i].terms.rate[limit][direction];
            list->differs[limit] |= rate != *widest;
            *widest = wider_rate(*widest, rate);
        }
    }
}

static uint64_t traffic_of(const struct listed_peer *peer)
{
    return peer->bytes[UP] + peer->bytes[DOWN];
}

static void rank_peer(struct job_list *list, const struct listed_peer *peer)
{
    size_t place = list->peer_count;
    list->peer_count += place < PEERS_SHOWN;
    for (; place > 0 && traffic_of(&list->peers[place - 1]) < traffic_of(peer); place--)
        if (place < PEERS_SHOWN)
            list->peers[place] = list->peers[place - 1];
    if (place < PEERS_SHOWN)
        list->peers[place] = *peer;
}

static void read_peer_set(struct job_list *list, const struct peer_set *set, int64_t now_ns)
{
    for (int way = 0; way < PEER_WAYS; way++) {
        const struct peer_entry *entry = &set->entries[way];
        if (!peer_entry_is_kept(entry, now_ns))
            continue;
        struct listed_peer peer = {
            .key = LOAD_RELAXED(&set->keys[way]),
            .job = job_list_find(list, LOAD_RELAXED(&entry->job)),
            .bytes = {LOAD_RELAXED(&entry->bytes[UP]), LOAD_RELAXED(&entry->bytes[DOWN])}};
        memcpy(peer.address, entry->address, sizeof peer.address);
        if (peer.job == NULL)
            continue;
        list->recent_peers++;
        rank_peer(list, &peer);
    }
}

void job_list_read(struct job_list *list, const struct shared_pool *pool)
{
    const struct job_board *board = &pool->page->pool_state.board;
    list->count = shared_jobs(pool, list->jobs);
    qsort(list->jobs, list->count, sizeof *list->jobs, by_pid);
    for (size_t i = 0; i < list->count; i++)
        own_limits_read(&list->own[i], pool, list->jobs[i].id);
    for (int limit = 0; limit < SOCKET_LIMITS; limit++)
        compare_limits(list, board, limit);
    list->recent_peers = list->peer_count = 0;
    int64_t now_ns = clock_now_ns();
    for (size_t set = 0; list->count > 0 && atomic_load(&board->has_peers) && set < PEER_SETS;
         set++)
        read_peer_set(list, &pool->page->peers.sets[set], now_ns);
}

struct label rate_pair_label(const uint64_t rate[DIRECTIONS])
{
    if (rate[UP] == rate[DOWN])
        return rate_label(rate[UP]);
    return formatted_label("%s up, %s down", rate_label(rate[UP]).text,
                           rate_label(rate[DOWN]).text);
}

struct label address_label(const uint8_t address[16])
{
    struct label label;
    struct text text = text_in(label.text, sizeof label.text);
    client_describe(address, &text);
    return label;
}

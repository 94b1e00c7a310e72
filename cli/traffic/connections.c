#include "cli/traffic/connections.h"

#include <dirent.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/sys/clock.h"
#include "cli/traffic/consumers.h"
#include "core/base/base.h"

// The news of an end may come after a look that has missed the socket.
#define ABSENT_LOOKS 2
// A connection that was seen in no more looks than this suggests that others like it go unseen.
#define BRIEF_LOOKS 2
#define HABIT_LIFE_NS (10 * NS_PER_S)
#define REMEMBERED 65536
#define SOCKET_PREFIX "socket:["

struct connection {
    struct tcp_socket socket; // as last seen
    struct consumer *consumer;
    uint64_t unassigned[DIRECTIONS];
    unsigned first_look, last_look;
    bool needs_holder;
    UT_hash_handle hh, by_inode;
};

// Who has lately made brief connections to one peer, or listens on one port. Such a key has no
// address and no transport.
struct habit {
    struct endpoint key;
    struct consumer *consumer; // NULL where there are several
    int64_t seen_ns;
    UT_hash_handle hh;
};

// By a hash of the process and the descriptor.
static struct remembered {
    pid_t pid;
    int fd;
    uint32_t inode;
} descriptors_seen[REMEMBERED];

static struct connection *connections, *inodes;
static struct habit *habits;
static struct connection_totals totals;
static unsigned look;
static size_t holders_needed;

static void *allocate(size_t size)
{
    void *memory = calloc(1, size);
    if (memory == NULL)
        err(EXIT_FAILURE, NULL);
    return memory;
}

static struct connection *find_by_inode(uint32_t inode)
{
    struct connection *connection;
    HASH_FIND(by_inode, inodes, &inode, sizeof inode, connection);
    return connection;
}

static struct connection *find_by_cookie(uint64_t cookie)
{
    struct connection *connection;
    HASH_FIND(hh, connections, &cookie, sizeof cookie, connection);
    return connection;
}

static struct habit *find_habit(const struct endpoint *key)
{
    struct habit *habit;
    HASH_FIND(hh, habits, key, sizeof *key, habit);
    return habit;
}

static void note_habit(const struct endpoint *key, struct consumer *consumer)
{
    struct habit *habit = find_habit(key);
    bool is_disputed = habit != NULL && habit->consumer != consumer;
    if (habit == NULL) {
        habit = allocate(sizeof *habit);
        habit->key = *key;
        HASH_ADD(hh, habits, key, sizeof *key, habit);
    }
    if (!is_disputed)
        habit->seen_ns = clock_now_ns();
    consumer_assign(&habit->consumer, is_disputed ? NULL : consumer);
}

static void forget_old_habits(void)
{
    struct habit *habit;
    struct habit *next;
    int64_t since_ns = clock_now_ns() - HABIT_LIFE_NS;
    HASH_ITER (hh, habits, habit, next) {
        if (habit->seen_ns < since_ns && habits != NULL) {
            consumer_assign(&habit->consumer, NULL);
            HASH_DEL(habits, habit);
            free(habit);
        }
    }
}

static void forget(struct connection *connection)
{
    if (connection->socket.inode != 0 && inodes != NULL)
        HASH_DELETE(by_inode, inodes, connection);
    if (connections != NULL)
        HASH_DEL(connections, connection);
    consumer_assign(&connection->consumer, NULL);
    free(connection);
}

// A socket has no inode before it is accepted, or after it is closed. It keeps the one that it had.
static void advance(struct connection *connection, const struct tcp_socket *socket)
{
    struct tcp_socket *known = &connection->socket;
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        uint64_t bytes = max_u64(socket->bytes[direction], known->bytes[direction]);
        connection->unassigned[direction] += bytes - known->bytes[direction];
        totals.segments[direction] += (uint64_t)max_i64(
            (int32_t)(socket->segments[direction] - known->segments[direction]), 0);
        known->bytes[direction] = bytes;
        known->segments[direction] = socket->segments[direction];
    }
    if (known->inode == 0 && socket->inode != 0) {
        known->inode = socket->inode;
        known->user = socket->user;
        HASH_ADD(by_inode, inodes, socket.inode, sizeof socket->inode, connection);
        consumer_assign(&connection->consumer, NULL);
    }
}

static bool has_unassigned(const struct connection *connection)
{
    return connection->unassigned[UP] + connection->unassigned[DOWN] > 0;
}

static void assign(struct connection *connection)
{
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        uint64_t bytes = connection->unassigned[direction];
        if (connection->consumer != NULL)
            connection->consumer->bytes[direction] += bytes;
        (connection->consumer != NULL ? totals.assigned : totals.missed)[direction] += bytes;
        connection->unassigned[direction] = 0;
    }
}

// What a socket had moved before the first look is no news.
static void note_socket(const struct tcp_socket *socket)
{
    struct connection *connection = find_by_cookie(socket->cookie);
    if (connection == NULL) {
        connection = allocate(sizeof *connection);
        connection->socket = *socket;
        connection->socket.inode = 0;
        if (look > 1) {
            memset(connection->socket.bytes, 0, sizeof socket->bytes);
            memset(connection->socket.segments, 0, sizeof socket->segments);
        }
        connection->first_look = look;
        HASH_ADD(hh, connections, socket.cookie, sizeof socket->cookie, connection);
    }
    advance(connection, socket);
    connection->last_look = look;
    if (connection->consumer != NULL && connection->consumer->has_ended && socket->inode != 0)
        consumer_assign(&connection->consumer, NULL);
    connection->needs_holder = connection->consumer == NULL && socket->inode != 0 &&
                               (geteuid() == 0 || socket->user == geteuid());
    holders_needed += connection->needs_holder;
}

static bool is_settled(uint32_t inode)
{
    const struct connection *connection = find_by_inode(inode);
    return connection != NULL && connection->last_look == look && !connection->needs_holder;
}

// 0 if it is no socket, or one that is settled. A descriptor that was such a socket is taken to
// be it still, which saves most of a search's cost.
static uint32_t inode_of(DIR *descriptors, pid_t pid, const char *name)
{
    char target[32];
    int fd = (int)strtol(name, NULL, 10);
    struct remembered *known =
        &descriptors_seen[((unsigned)pid * 2654435761U + (unsigned)fd) % REMEMBERED];
    if (known->pid == pid && known->fd == fd && is_settled(known->inode))
        return 0;
    ssize_t length = readlinkat(dirfd(descriptors), name, target, sizeof target - 1);
    target[length > 0 ? length : 0] = '\0';
    if (strncmp(target, SOCKET_PREFIX, strlen(SOCKET_PREFIX)) != 0)
        return 0;
    *known =
        (struct remembered){pid, fd, (uint32_t)strtoul(target + strlen(SOCKET_PREFIX), NULL, 10)};
    return known->inode;
}

static void note_holder(pid_t pid, uint32_t inode)
{
    struct connection *connection = find_by_inode(inode);
    if (connection != NULL && connection->needs_holder && connection->last_look == look) {
        consumer_assign(&connection->consumer, consumer_of_process(pid, connection->socket.user));
        connection->needs_holder = false;
        holders_needed--;
    }
}

// Only root may look at other users' processes.
static void search_process(pid_t pid)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/fd", pid);
    DIR *descriptors = holders_needed > 0 ? opendir(path) : NULL;
    if (descriptors == NULL)
        return;
    for (const struct dirent *entry; holders_needed > 0 && (entry = readdir(descriptors)) != NULL;)
        if (entry->d_name[0] != '.')
            note_holder(pid, inode_of(descriptors, pid, entry->d_name));
    closedir(descriptors);
}

static int is_process(const struct dirent *entry)
{
    return entry->d_name[0] >= '1' && entry->d_name[0] <= '9';
}

// A new socket is most likely that of a process that has others. Of the rest the youngest come
// first: a shell keeps the socket that its child uses.
static void find_holders(void)
{
    struct dirent **entries = NULL;
    for (struct consumer *known = consumers_first(); known != NULL; known = known->hh.next)
        if (known->key.pid != 0 && known->references > 0)
            search_process(known->key.pid);
    if (holders_needed == 0)
        return;
    for (int i = scandir("/proc", &entries, is_process, NULL); i-- > 0;) {
        search_process((pid_t)strtol(entries[i]->d_name, NULL, 10));
        free(entries[i]);
    }
    free(entries);
}

static struct consumer *guess_consumer(const struct tcp_socket *socket)
{
    const struct habit *habit = find_habit(&(struct endpoint){.port = socket->local_port});
    if (habit == NULL)
        habit = find_habit(&socket->peer);
    return habit != NULL && habit->consumer != NULL && !habit->consumer->has_ended ? habit->consumer
                                                                                   : NULL;
}

// One that is ours and was not found may have been closed since the look, and is tried once more.
static void settle(struct connection *connection)
{
    const struct tcp_socket *socket = &connection->socket;
    if (connection->consumer == NULL && connection->needs_holder && connection->first_look == look)
        return;
    if (connection->consumer == NULL && socket->inode == 0)
        consumer_assign(&connection->consumer, guess_consumer(socket));
    else if (connection->consumer == NULL)
        consumer_assign(&connection->consumer, consumer_of_cgroup(socket->cgroup, socket->user));
    if (socket->is_listener && connection->consumer != NULL)
        note_habit(&(struct endpoint){.port = socket->local_port}, connection->consumer);
    assign(connection);
}

bool connections_look(void)
{
    struct connection *connection;
    struct connection *next;
    look++;
    holders_needed = 0;
    if (!tcp_each_socket(note_socket))
        return false;
    find_holders();
    HASH_ITER (hh, connections, connection, next) {
        if (connection->last_look == look)
            settle(connection);
        else if (connection->last_look + ABSENT_LOOKS < look)
            forget(connection);
    }
    forget_old_habits();
    return true;
}

void connections_note_end(const struct tcp_socket *socket)
{
    struct connection unseen = {0};
    struct connection *known = find_by_cookie(socket->cookie);
    struct connection *connection = known != NULL ? known : &unseen;
    advance(connection, socket);
    if (connection->consumer == NULL)
        consumer_assign(&connection->consumer, guess_consumer(socket));
    else if (connection->first_look + BRIEF_LOOKS > look && has_unassigned(connection) &&
             find_habit(&(struct endpoint){.port = socket->local_port}) == NULL)
        note_habit(&socket->peer, connection->consumer);
    assign(connection);
    consumer_assign(&unseen.consumer, NULL);
    if (known != NULL)
        forget(known);
}

const struct connection_totals *connections_totals(void)
{
    return &totals;
}

#include "cli/fleet/board.h"

#include <string.h>
#include <unistd.h>

#include "core/base/base.h"

#define BOARD_VERSION 1
#define READ_ATTEMPTS 20
#define READ_PAUSE_US 1000

// The words of the pool's board.
enum {
    WORD_VERSION, // 0 while there is nothing to read
    WORD_AGENT,
    WORD_SEQUENCE, // odd during a write
    WORD_CONTENT,
};

_Static_assert(sizeof(struct board) == 208 + 120 * FLEET_HOSTS_MAX, "it is a stored format");
_Static_assert(WORD_CONTENT + sizeof(struct board) / sizeof(uint64_t) <= FLEET_BOARD_WORDS,
               "it fits in the pool");
_Static_assert(WORD_AGENT < SHARED_BOARD_HEAD_WORDS, "a claimed board is not blank");

static bool is_running(const struct shared_pool *pool, uint64_t pid)
{
    static struct shared_member members[SHARED_SLOTS];
    size_t count = pid != 0 ? shared_members(pool, members) : 0;
    for (size_t i = 0; i < count; i++) {
        // The caller's own pid can only be left from an earlier agent, as in a container.
        bool is_caller = pool->slot != NULL && members[i].pid == getpid();
        if ((uint64_t)members[i].own_pid == pid && !is_caller &&
            strcmp(members[i].name, AGENT_PROGRAM) == 0)
            return true;
    }
    return false;
}

pid_t board_agent(const struct shared_pool *pool)
{
    uint64_t pid = shared_board_is_blank(pool)
                       ? 0
                       : atomic_load(&pool->page->pool_state.fleet_board[WORD_AGENT]);
    return is_running(pool, pid) ? (pid_t)pid : 0;
}

pid_t board_claim(const struct shared_pool *pool)
{
    _Atomic uint64_t *word = &pool->page->pool_state.fleet_board[WORD_AGENT];
    uint64_t pid = atomic_load(word);
    do {
        if (is_running(pool, pid))
            return (pid_t)pid;
    } while (!atomic_compare_exchange_strong(word, &pid, (uint64_t)getpid()));
    return 0;
}

// Only the hosts in use are copied.
static size_t words_for(uint64_t hosts)
{
    return (offsetof(struct board, host_list.hosts) + hosts * sizeof(struct listed_host)) /
           sizeof(uint64_t);
}

void board_publish(const struct shared_pool *pool, const struct board *board)
{
    _Atomic uint64_t *words = pool->page->pool_state.fleet_board;
    uint64_t sequence = LOAD_RELAXED(&words[WORD_SEQUENCE]) | 1;
    STORE_RELAXED(&words[WORD_SEQUENCE], sequence);
    // Whoever sees any of the new content also sees the odd sequence.
    atomic_thread_fence(memory_order_release);
    for (size_t i = 0, count = words_for(board->host_list.count); i < count; i++) {
        uint64_t word;
        memcpy(&word, (const char *)board + i * sizeof word, sizeof word);
        STORE_RELAXED(&words[WORD_CONTENT + i], word);
    }
    atomic_store(&words[WORD_SEQUENCE], sequence + 1);
    atomic_store(&words[WORD_VERSION], BOARD_VERSION);
}

void board_clear(const struct shared_pool *pool)
{
    atomic_store(&pool->page->pool_state.fleet_board[WORD_VERSION], 0);
}

static void copy_out(_Atomic uint64_t *words, size_t from, size_t to, struct board *board)
{
    for (size_t i = from; i < to; i++) {
        uint64_t word = LOAD_RELAXED(&words[WORD_CONTENT + i]);
        memcpy((char *)board + i * sizeof word, &word, sizeof word);
    }
}

static bool read_once(_Atomic uint64_t *words, struct board *board)
{
    uint64_t sequence = atomic_load(&words[WORD_SEQUENCE]);
    copy_out(words, 0, words_for(0), board);
    board->host_list.count = min_u64(board->host_list.count, FLEET_HOSTS_MAX);
    copy_out(words, words_for(0), words_for(board->host_list.count), board);
    atomic_thread_fence(memory_order_acquire);
    return sequence % 2 == 0 && sequence == LOAD_RELAXED(&words[WORD_SEQUENCE]);
}

bool board_read(const struct shared_pool *pool, struct board *board)
{
    _Atomic uint64_t *words = pool->page->pool_state.fleet_board;
    if (shared_board_is_blank(pool) || atomic_load(&words[WORD_VERSION]) != BOARD_VERSION)
        return false;
    // An agent may have been killed in the middle of a write. A mix of two boards is then the best
    // there is.
    for (int attempt = 0; attempt < READ_ATTEMPTS && !read_once(words, board); attempt++)
        usleep(READ_PAUSE_US);
    board->hosts = min_u64(board->hosts, UINT32_MAX);
    board->identity.group[FLEET_NAME_MAX] = board->identity.host[FLEET_NAME_MAX] = '\0';
    board->identity.id[FLEET_ID_LENGTH] = '\0';
    for (size_t i = 0; i < board->host_list.count; i++) {
        board->host_list.hosts[i].name[FLEET_NAME_MAX] = '\0';
        board->host_list.hosts[i].id[FLEET_ID_LENGTH] = '\0';
    }
    return true;
}

// The relay's one thread sleeps here, on descriptors and timers.
#ifndef CLI_RELAY_LOOP_LOOP_H
#define CLI_RELAY_LOOP_LOOP_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/epoll.h>

#include "core/base/limit.h"

struct io_handler {
    void (*ready)(struct io_handler *handler, uint32_t events);
};

// Static, and zeroed but for `ring`.
struct timer {
    void (*ring)(void);
    int64_t due_ns;
    bool listed;
    struct timer *next;
};

bool loop_open(void);
bool loop_add(int fd, uint32_t events, struct io_handler *handler);
void loop_forget(int fd);

// It rings once, at the earliest time asked for.
void timer_set(struct timer *timer, int64_t due_ns);

// Sleeps until something happens, at most until the deadline, and handles it.
void loop_turn(int64_t deadline_ns);

// An epoll set of the program's sockets. It does not keep them open: an entry outlives the relay's
// descriptor, and goes when the program closes the socket. `handler` is called while it has events.
struct lookout {
    struct io_handler handler;
    bool is_open; // from its first use
    int epoll;
    int slot; // epoll knows an entry by socket and number, so all are entered under this number
};

void lookout_close(struct lookout *lookout);

// Adds the socket or changes its entry. No events removes it.
bool lookout_set(struct lookout *lookout, int socket, uint32_t events, uint64_t key);

// False when no event is left.
bool lookout_next(struct lookout *lookout, uint64_t *key);

#endif

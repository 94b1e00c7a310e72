// What the relay knows about the threads that call it. Answers are remembered for a moment, since
// each takes longer to find than the call that needs it.
#ifndef CLI_RELAY_TRAP_CALLER_H
#define CLI_RELAY_TRAP_CALLER_H

#include <stdbool.h>
#include <sys/types.h>

// An epoll entry lasts as long as any copy of its socket. So while the relay has one, a program
// that closes the socket without removing the entry can still get events for it.
enum epoll_habit {
    EPOLL_HARMLESS, // it has no epoll set, or removes each entry before the close
    EPOLL_EDGES,    // it hears of a socket only when that changes
    EPOLL_LEVELS,   // or unknown
};

// A copy of one of its descriptors, or -1 with errno set.
int caller_copy_fd(pid_t thread, int fd);

// Where copies cannot be taken at will, keeps one of `socket`, its descriptor `fd`, unless that
// could show.
void caller_keep_copy(pid_t thread, int fd, int socket);

// 0 if unknown.
pid_t caller_process(pid_t thread);

// Go restarts every call that a signal interrupts, and removes its epoll entries.
bool caller_is_go(pid_t thread);

enum epoll_habit caller_epoll_habit(pid_t process);

void caller_forget(pid_t thread);

// It is about to make an epoll set.
void caller_expect_epoll(pid_t process);

#endif

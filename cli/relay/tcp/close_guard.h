// Saves what a program has written from its own close.
//
// Closing a socket that has unread input, or a linger time of 0, resets it and discards what it has
// not sent. Without a limit that is seldom anything. Under one, a writer's last bytes always wait
// in its socket, since nothing else makes a write block. So while a close would reset, the relay
// keeps a copy of the socket, the guard, and closes that once the inner socket has every byte.
//
// Where a copy could show (see enum epoll_habit) or cannot be had, the socket is exposed. The inner
// socket then takes as much as a peer's would, and the rest if the program announces its close. A
// reset that finds it full without that counts as a loss.
#ifndef CLI_RELAY_TCP_CLOSE_GUARD_H
#define CLI_RELAY_TCP_CLOSE_GUARD_H

#include "cli/relay/tcp/connection.h"

// A close may reset the socket from now on.
void close_guard_protect(struct connection *connection);

// Before bytes are sent to the program. False if it has closed its socket: one byte would reset it.
bool close_guard_allows_input(struct connection *connection);

// The program's socket has this SO_LINGER, or is about to get it.
void close_guard_note_linger(struct connection *connection, struct linger linger);

// Starts each turn of an open connection. No event tells of a close while there is a guard.
void close_guard_advance(struct connection *connection);

// The process is about to make an epoll set, in which its guards could show.
void close_guard_expect_epoll(pid_t process);

// The program is about to close this socket, or to end.
void close_guard_expect_close(pid_t thread, int fd);
void close_guard_expect_exit(pid_t process);

// A program that makes a new connection has probably just closed its last.
void close_guard_check_latest(void);

// Whether the socket that was last told to reset has been closed, and its peer has yet to hear.
bool close_guard_latest_is_resetting(void);

// Whether the program's socket was reset with bytes in it, as far as can be told. True only once.
bool close_guard_has_failed(struct connection *connection);

#endif

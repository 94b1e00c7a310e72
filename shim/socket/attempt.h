// Follows each stream connect to its outcome, for the retry budget. Everything here is cheap when
// the budget is off, takes no lock that a signal handler could meet, and leaves errno alone.
#ifndef SHIM_SOCKET_ATTEMPT_H
#define SHIM_SOCKET_ATTEMPT_H

#include <stdbool.h>
#include <sys/socket.h>
#include <sys/types.h>

// At load, so that the first connect maps nothing.
void attempts_prepare(void);

// After socket() returned `fd`.
void attempt_note_socket(int fd, int domain, int type);

// Makes the real call or refuses it, and returns and sets errno as connect() does.
int attempt_connect(int fd, const struct sockaddr *address, socklen_t length);

// Whether the calls below are wanted for `fd`. Only attempt_connect can make it true.
bool attempt_is_pending(int fd);

// After getsockopt(SO_ERROR) succeeded.
void attempt_note_error(int fd, int so_error);

// After a real transfer. `error` is its errno, if `result` is negative.
void attempt_note_transfer(int fd, ssize_t result, int error);

// After `fd` was duplicated: closing it no longer abandons the attempt.
void attempt_note_dup(int fd);

// Just before `fd` is closed or overwritten. A vfork child passes no verdict.
void attempt_note_close(int fd);

#endif

// Socket options. Those that shape packets belong to the real connection. Those that shape the
// program's calls, such as timeouts, stay on the program's socket.
#ifndef CLI_RELAY_TRAP_OPTIONS_H
#define CLI_RELAY_TRAP_OPTIONS_H

#include <stdbool.h>

// The names at level SOL_SOCKET that belong to the real connection, up to a 0.
extern const int options_of_real_socket[];

bool option_is_real(int level, int name);

// The job sets this option, or has a socket with unknown ones. Only expected options are copied.
void options_expect(int level, int name);
void options_expect_any(void);
bool options_are_expected(int level, int name);

// Sets it to 0, if it is expected.
void options_clear(int fd, int level, int name);

// What a program may have set before it connects.
void options_copy_for_connect(int program, int outer);

// Undoes what the link has set on the program's socket, which may be used for another try.
void options_give_back(int outer, int program);

// Binds `outer` as the program has bound its socket, if it has. False with errno set.
bool options_copy_binding(int program, int outer);

// What the program's socket would have inherited from its listener.
void options_copy_for_accept(int listener, int to);

// Those of a UDP socket that decide where its datagrams go, and how they look.
void options_copy_for_datagrams(int from, int to);

#endif

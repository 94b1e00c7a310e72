// A close can discard bytes that the limit still holds in a socket. The relay guards against that
// with a copy of the socket, but not in a program with an epoll set, where a copy would show. So
// such a program tells the relay just before it closes a socket.
#ifndef CLI_RESTART_CLOSING_H
#define CLI_RESTART_CLOSING_H

void closing_note_epoll_set(void);

// `fd` may be a connection, or -1.
void closing_note_socket(int fd);

#endif

// Where the steps of a job find its relay: an abstract Unix socket that the launcher has named in
// their environment.
#ifndef CORE_STEP_DOOR_H
#define CORE_STEP_DOOR_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>
#include <sys/un.h>

#define DOOR_TEXT_SIZE 64

struct door {
    pid_t owner;   // the launcher's command, for whose life the relay stays
    uint64_t name; // which anybody on the machine can read while the socket is open
    uint64_t secret;
};

// For a job whose command is this process.
struct door door_make(void);

// As the value of its variable.
void door_spell(const struct door *door, char text[DOOR_TEXT_SIZE]);

// False for a step with settings of its own: it has limits that no other step may share.
bool door_find(struct door *door, char *const *envp);

socklen_t door_address(const struct door *door, struct sockaddr_un *address);

// The process at the other end of a socket, or -1 if it is another user's.
pid_t door_peer(int socket);

// A socket, or -1 unless a process of this user has the door open.
int door_knock(const struct door *door);

#endif

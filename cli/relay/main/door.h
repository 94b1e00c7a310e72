// Where the steps of a job find its relay: an abstract Unix socket that the launcher has named in
// their environment.
#ifndef CLI_RELAY_MAIN_DOOR_H
#define CLI_RELAY_MAIN_DOOR_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define DOOR_TEXT_SIZE 48

struct door {
    pid_t owner;   // the launcher's command, for whose life the relay stays
    uint64_t name; // which anybody on the machine can read while the socket is open
    uint64_t secret;
};

// For a job whose command is this process.
struct door door_make(void);

// As the value of a variable. `text` may be NULL.
void door_spell(const struct door *door, char text[DOOR_TEXT_SIZE]);
bool door_read(struct door *door, const char *text);

// Each returns a socket, or -1. The first fails while another process has the door open. The second
// fails unless that is a process of this user.
int door_open(const struct door *door);
int door_knock(const struct door *door);

// The next process of this user that has knocked. False if none is waiting.
bool door_answer(int listener, int *socket, pid_t *process);

#endif

// The relay's side of entry.h.
#ifndef CLI_RELAY_MAIN_ADMISSION_H
#define CLI_RELAY_MAIN_ADMISSION_H

#include "cli/relay/main/door.h"

// `prepare` readies the relay for a step. It returns NULL, or what went wrong with errno set.
void admission_open(const char *(*prepare)(void));

// Before the relay changes anything about itself: it lets in those whose surroundings are its own.
void admission_note_surroundings(void);

// Takes over the door's socket.
void admission_watch_door(const struct door *door, int listener);
void admission_close_door(void);

// For the process that has started the relay. It takes over the socket.
void admission_expect(int socket, pid_t process);

// NULL if the relay could serve the process, or why not, with errno set.
const char *admission_check(pid_t process);

#endif

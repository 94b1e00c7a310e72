// The relay's side of entry.h.
#ifndef CLI_RELAY_MAIN_ADMISSION_H
#define CLI_RELAY_MAIN_ADMISSION_H

#include "core/step/entry.h"

// `prepare` readies the relay for a step. It returns NULL, or what went wrong with errno set.
void admission_open(const char *(*prepare)(void));

// Before the relay changes anything about itself: it lets in those whose surroundings are its own.
void admission_note_surroundings(void);

// Returns the door's socket, or -1 while another process has it open.
int admission_open_door(const struct door *door);

// Takes over that socket.
void admission_watch_door(const struct door *door, int listener);
void admission_close_door(void);

// For the process that has started the relay. It takes over the socket.
void admission_expect(int socket, pid_t process);

// NULL if the relay could serve the process, or why not, with errno set.
const char *admission_check(pid_t process);

// Fills in a refusal. `error` may be 0.
void reply_refuse(struct reply *reply, const char *what, int error);

// Why a process has not been welcomed.
const char *reply_reason(const struct reply *reply);

#endif

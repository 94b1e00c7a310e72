// The launcher, while it stays between its caller and the command. Its caller knows only its
// number, so it takes the command's signals, stops when the command stops, and speaks for it to a
// service manager.
#ifndef CLI_STAND_IN_STAND_IN_H
#define CLI_STAND_IN_STAND_IN_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum wake {
    WAKE_TIME,
    WAKE_READABLE,
    WAKE_CHILD,       // SIGCHLD
    WAKE_TOLD_TO_END, // a signal that would usually end the command, which is dealt with
};

// Before any fork. From here on every signal is blocked. False with errno set.
bool stand_in_open(void);

// Before the command runs: starts a child that tells which signals reach the command by themselves.
// `program` points into the command's first word. False with errno set.
bool stand_in_start_group_watch(const char *program);

// In the command's process, before its exec: the caller's signal state, and the variables that name
// the launcher by number.
void stand_in_hand_over(void);
void stand_in_give_signals_back(void);

// Signals go to `command` from now on, but for those that `helper` sends. 0 is for nobody.
void stand_in_for(pid_t command, pid_t helper);

// Does its duties until the deadline, or until there is news for the caller. `fd` may be -1.
enum wake stand_in_wait(int fd, int64_t deadline_ns);

// Stops by this signal as the command did, unless `fd` is readable. Whoever learns that the command
// goes on must make it readable and then send SIGCONT. `fd` may be -1.
void stand_in_stop(int number, int fd);

// Whether it will wait for this child itself.
bool stand_in_needs(pid_t child);

// Signals stay blocked, so that a late one cannot change how the launcher ends.
void stand_in_close(void);

// Takes a signal's default action, which is how a shell learns what became of the command.
void stand_in_take_signal(int number);

#endif

// Where the shim's own words go. It keeps no descriptor open for them.
#ifndef SHIM_STATE_SAY_H
#define SHIM_STATE_SAY_H

#include <stdbool.h>
#include <stddef.h>

// Says nothing if stderr is a network socket, or was closed and its number may now be a data file.
void say_on_stderr(const char *line, size_t length);

// To LOG_FILE, or else stderr.
void say_in_log(const char *line, size_t length);

// Says that `what` is not limited, and why, if there is a limit and `*said` is not yet set.
void say_unlimited(_Atomic bool *said, const char *what, const char *reason);

// The program closed descriptor 2, or put something there on purpose.
void say_note_stderr(bool open);

#endif

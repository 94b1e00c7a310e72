// Where the shim's own words go. It keeps no descriptor open for them.
#ifndef SHIM_STATE_OUTPUT_H
#define SHIM_STATE_OUTPUT_H

#include <stdbool.h>
#include <stddef.h>

// Says nothing if stderr is a network socket, or was closed and its number may now be a data file.
void output_to_stderr(const char *line, size_t length);

// Appends in one write. Returns 0 or a negative error number.
int output_to_file(const char *path, const char *line, size_t length);

// To LOG_FILE, or else stderr.
void output_log(const char *line, size_t length);

// Says that `what` is not limited, and why, if there is a limit and `*said` is not yet set.
void output_warn_unlimited(_Atomic bool *said, const char *what, const char *reason);

// The program closed descriptor 2, or put something there on purpose.
void output_note_stderr(bool open);

#endif

// Writes the STATS line.
#ifndef SHIM_PROCESS_STATS_H
#define SHIM_PROCESS_STATS_H

// Once in each process, though not in a forked child that used no socket. Async-signal-safe.
void stats_write_once(void);

// exit() flushes streams after the destructors, too late for their bytes to be counted.
void stats_flush_streams(void);

// Many programs close stderr as they exit, so this is the last chance for a line that goes there.
void stats_before_stderr_closes(void);

#endif

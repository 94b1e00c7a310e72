// What every layer has to do at load, fork, exec and exit.
#ifndef SHIM_PROCESS_LIFE_H
#define SHIM_PROCESS_LIFE_H

// Just before exec. Async-signal-safe, and harmless in a vfork child or if the exec fails.
void life_before_exec(void);

// Many programs close stderr as they exit, so this is the last chance for a STATS line that goes
// there.
void life_before_stderr_closes(void);

// At exit or _exit.
void life_leave(void);

#endif

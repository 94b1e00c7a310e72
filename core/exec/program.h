// What kind of executable a file is, and so whether a preloaded library reaches its traffic.
// Safe in a vfork child: nothing allocates, and no descriptor stays open.
#ifndef CORE_EXEC_PROGRAM_H
#define CORE_EXEC_PROGRAM_H

#include <limits.h>

#include "core/base/text.h"

enum program_kind {
    PROGRAM_MISSING,  // there is nothing to execute
    PROGRAM_ORDINARY, // or unreadable, or of an unknown format
    PROGRAM_GO,       // linked dynamically, so the library is loaded but never called
    PROGRAM_STATIC_GO,
    PROGRAM_STATIC,
    PROGRAM_OTHER_ARCHITECTURE,
    PROGRAM_OTHER_LIBC,
    PROGRAM_SET_ID,
    PROGRAM_CAPABLE, // has file capabilities
};

#define INTERPRETER_SIZE 256
#define ATTACH_REMEDY "; to limit it too, give the job's PID to sudo bwthrottle --attach"

struct program {
    enum program_kind kind;
    bool may_not_run;                   // this machine may lack its loader, or an emulator for it
    bool is_unreadable;                 // so `kind` is a guess
    uint64_t identity;                  // of the file that `kind` is about
    char interpreter[INTERPRETER_SIZE]; // that file, if the program is a script; else ""
};

// Searches as execvp does. `search_path` may be NULL. Returns `name` if it has a slash, `found`,
// or NULL.
const char *program_find(const char *name, const char *search_path, char found[PATH_MAX]);

// A relative `path` starts at the descriptor `directory`, which may be AT_FDCWD.
void program_inspect(struct program *program, int directory, const char *path);

// snap moves into a cgroup that its set-uid helper then insists on, and that a relay cannot enter.
bool program_is_snap(const char *path);

// Whether `size` bytes of ELF notes have one from the Go linker.
bool program_notes_say_go(const void *notes, size_t size);

// In a Go program it is loaded only to say that it cannot help.
bool program_loads_shim(enum program_kind kind);
bool program_suits_relay(enum program_kind kind);

// Whether its traffic may escape the shim, with nothing in it to say so.
bool program_needs_warning(const struct program *program);

// Advises the relay, or says why there is none here.
void program_add_remedy(struct text *text);

// One line on why the program's traffic is not limited, and what would help.
void program_explain(const struct program *program, const char *name, struct text *text);

// Logs that line.
void program_warn(const struct program *program, const char *name);

#endif

// A step is a process that has put itself under the relay, its leader, with all that it starts.
// Each has a filter of its own.
#ifndef CLI_RELAY_JOB_STEP_H
#define CLI_RELAY_JOB_STEP_H

#include <limits.h>

#include "cli/relay/loop/alarm.h"
#include "cli/relay/loop/loop.h"
#include "cli/relay/trap/notification.h"
#include "core/base/hash.h"

enum step_state {
    STEP_UNKNOWN, // it has yet to say hello
    STEP_WELCOME,
    STEP_RUNNING,
    STEP_OWING,   // its leader is ending, and what was written until then is on its way
    STEP_SETTLED, // the leader is gone or free to go
};

struct step {
    uint32_t id; // never 0, and never used again
    enum step_state state;
    pid_t leader;
    char program[NAME_MAX + 1];
    bool has_knocked;    // and so is not the one that started the relay
    bool is_handed_over; // see struct hello; until its exec
    bool has_ended;      // no process is left under its filter

    struct io_handler handler;
    int socket; // to the leader, until that is known to have made its exec
    int listener;

    unsigned process_count; // of those that are known, and are not ending
    unsigned losses;        // a bit for each kind that it has been told of

    int stderr_copy; // or -1
    int64_t began_ns;
    struct alarm look;

    // For exit_hold.c.
    struct notification exit_call;
    bool is_held, is_frozen;
    uint64_t earlier_signals;
    struct step *next_owing;

    struct step *next_ended;
    UT_hash_handle hh;
};

// Takes over the socket. NULL without memory.
struct step *step_new(pid_t leader, int socket);

// NULL once it is over.
struct step *step_find(uint32_t id);

// The first, for a walk along hh.next.
struct step *steps(void);

// Whether a process of it, or of any, may still make connections.
bool step_has_processes(uint32_t id);
bool steps_have_processes(void);
void step_count_process(uint32_t id, int change);

// Until its exec, the leader has sockets that the program will not inherit, or that it has yet to
// show.
bool step_is_entering(uint32_t id);

// No process is left. It is freed by steps_free_ended, once it owes nothing.
void step_end(struct step *step);
void steps_free_ended(void);

// The step for which the relay is working at the moment. Messages go to its stderr, and new
// connections and processes are put down to it.
void step_attend(uint32_t id);
uint32_t step_attended(void);

// Takes over a copy of the leader's stderr, which may be -1. A reader may be waiting for the end of
// a pipe, so the copy is kept only while the leader has its own.
void step_keep_stderr(struct step *step, int fd);
void step_let_go_of_stderr(struct step *step);
void step_let_go_of_stderr_soon(struct step *step); // once the leader has been killed

// To the stderr of the step that is attended, or else of another.
void steps_write_message(const char *line, size_t length);

#endif

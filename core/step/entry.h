// How a process puts itself under a relay, before it execs the program. Safe in a vfork child.
//
//     process                               relay
//     hello, with its stderr          -->
//                                     <--   reply, with the filter
//     the filter's listener           -->
//     its exec closes the socket      -->
//
// A filter cannot be taken back, so it is installed only once the relay is known to reach the
// process.
#ifndef CORE_STEP_ENTRY_H
#define CORE_STEP_ENTRY_H

#include <limits.h>
#include <linux/filter.h>

#include "core/base/log.h"
#include "core/step/door.h"

// As the name of a TCP option, it shows the relay a socket that the program will inherit.
#define INHERITED_MARK 0x62776901

// As a second argument of exit_group, it keeps that call from stopping.
#define EXIT_MARK 0x62776501

// As far as a conditional jump reaches. Each instruction adds to the start of every step, too.
#define FILTER_LENGTH_MAX 256

// Its last instruction returns the verdict on the calls that stop only where the filter has needed
// a no_new_privs that the job did not ask for.
struct step_filter {
    unsigned short length; // 0 under an outer relay, whose filter the process has already
    struct sock_filter code[FILTER_LENGTH_MAX];
};

struct hello {
    uint64_t secret; // 0 from the process that has started the relay
    // The pools expect the relay to join in its place, and its program is not set-uid.
    bool is_handed_over;
    char program[NAME_MAX + 1];
};

enum reply_kind {
    REPLY_GONE, // the relay has ended meanwhile
    REPLY_REFUSED,
    REPLY_ELSEWHERE, // it is for processes in other surroundings, or is full
    REPLY_WELCOME,
};

struct reply {
    enum reply_kind kind;
    pid_t relay;
    uint64_t other_door; // for REPLY_ELSEWHERE: what to add to the door's name
    int filter_error;    // why the process itself could not take the filter, or 0
    char why[LOG_LINE_MAX / 2];
    struct step_filter filter;
};

struct hello hello_from(const char *program, uint64_t secret);

// Takes over `socket`. After a welcome, this process and all that it starts are relayed.
void entry_ask(int socket, const struct hello *hello, struct reply *reply);

// Asks at the door, and leaves that at the one for this process's surroundings.
enum reply_kind entry_knock(struct door *door, const struct hello *hello);

// The short way for a program that is handed over, if its job has a relay already. That needs no
// settings and no pools. True once this process is relayed.
bool entry_try(const char *path, char *const *argv, char *const *envp);

// Ends a process that has the filter, whether or not its relay lives.
_Noreturn void entry_give_up(int status);

#endif

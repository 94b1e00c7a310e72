// How a process puts itself under a relay, before it execs the program.
//
//     process                               relay
//     hello, with its stderr          -->
//                                     <--   reply
//     the listener of its new filter  -->
//
// A filter cannot be taken back, so it is installed only once the relay is known to reach the
// process.
#ifndef CLI_RELAY_MAIN_ENTRY_H
#define CLI_RELAY_MAIN_ENTRY_H

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "core/base/log.h"

// As the name of a TCP option, it shows the relay a socket that the program will inherit.
#define INHERITED_MARK 0x62776901

struct hello {
    uint64_t secret;  // 0 from the process that has started the relay
    bool is_expected; // by the pools, which the relay is to join in its place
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
    char why[LOG_LINE_MAX / 2];
};

struct hello hello_from(const char *program, uint64_t secret);

// Fills in a refusal. `error` may be 0.
void reply_refuse(struct reply *reply, const char *what, int error);

// Closes `socket`. After a welcome, this process and all that it starts are relayed.
struct reply entry_ask(int socket, const struct hello *hello);

#endif

// When a connection is over, and when all that a step wrote has been delivered.
#ifndef CLI_RELAY_TCP_ENDING_H
#define CLI_RELAY_TCP_ENDING_H

#include "cli/relay/tcp/connection.h"

// Closes an open connection once each side has all that is meant for it. Returns whether it is to
// be looked at later.
bool ending_advance(struct connection *connection);

// Before a turn moves anything: says so if the program's close has cost it bytes.
void ending_check_reset(struct connection *connection);

bool ending_has_connections(uint32_t step);

// The step's leader is ending: what has been written so far is owed.
void ending_note_debts(uint32_t step);

// False while something owed is still on its way.
bool ending_is_delivered(uint32_t step);

#endif

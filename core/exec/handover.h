// How the shim asks the launcher to run a program under a relay, in the pools that it has already:
//
//     bwthrottle FLAG warn|quiet DESCRIPTOR PATH LD_NAME=VALUE... -- ARGUMENT...
//
// The first word says whether to warn if no relay is possible. DESCRIPTOR is one that PATH leads
// through and that the program must not inherit, or "". The loader's variables are meant for the
// program, so they stay out of the launcher's environment.
#ifndef CORE_EXEC_HANDOVER_H
#define CORE_EXEC_HANDOVER_H

#define HANDOVER_FLAG "--take-over-1"

// With this flag alone, the launcher starts the job's relay and ends.
#define START_RELAY_FLAG "--start-relay-1"

// A launcher names its job's relay here.
#define DOOR_VARIABLE "BWTHROTTLE__RELAY"

// Where no relay could start, this says why, and nothing more is handed over.
#define NO_RELAY_VARIABLE "BWTHROTTLE__NO_RELAY"

#define LAUNCHER_NAME "bwthrottle"
#define LOADER_PREFIX "LD_"

enum handover_word {
    HANDOVER_AT_FLAG = 1,
    HANDOVER_AT_WARN,
    HANDOVER_AT_DESCRIPTOR,
    HANDOVER_AT_PATH,
    HANDOVER_AT_VARIABLES,
};

#endif

// The system calls that the filter tests for UDP's sake alone.
#ifndef CLI_RELAY_UDP_CALLS_H
#define CLI_RELAY_UDP_CALLS_H

#include "cli/relay/filter.h"

#define UDP_CALLS 20
#define NO_CALL (-1)

enum column {
    COLUMN_X86_64,
    COLUMN_X32,
    COLUMN_I386,
    COLUMN_AARCH64,
    COLUMN_ARM,
    COLUMNS,
};

struct udp_call {
    enum call_kind kind;
    int number[COLUMNS];
};

extern const struct udp_call udp_calls[];

// NO_CALL where the architecture lacks it.
int udp_call_number(const struct udp_call *call, uint32_t architecture, bool narrow);

#endif

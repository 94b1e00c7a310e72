// How a program under the relay tells it the answer to a lookup: as the address of a bind on a
// descriptor that cannot exist.
#ifndef CORE_EXEC_NAME_NOTE_H
#define CORE_EXEC_NAME_NOTE_H

#include <stdint.h>

#define NAME_NOTE_FD (-0x62776e)

struct name_note {
    uint8_t address[16];
    char name[256];
};

#endif

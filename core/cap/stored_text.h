// The text of a stored file: a line with its kind and version, one for each number, and a checksum.
#ifndef CORE_CAP_STORED_TEXT_H
#define CORE_CAP_STORED_TEXT_H

#include "core/base/span.h"
#include "core/base/text.h"

#define STORED_TEXT_MAX 1024

// Beside error numbers, which are positive.
enum store_fault {
    STORE_DAMAGED = -1,
    STORE_TOO_NEW = -2,
    STORE_FOREIGN = -3,
    STORE_LOCKED = -4,
    STORE_REFUSED = -5, // by whoever decides about a cap's terms
};

// A number of 64 bits in a record, or else the name of a device.
struct stored_field {
    char name[24];
    uint16_t offset;
    uint8_t since_version;
    bool is_device;
};

struct stored_format {
    const char *heading;
    unsigned version;
    const struct stored_field *fields;
    size_t count;
};

void stored_text_spell(struct stored_format format, const void *record, struct text *text);

// Returns 0, STORE_DAMAGED or STORE_TOO_NEW. What an earlier version lacks is left as it is.
int stored_text_parse(struct stored_format format, void *record, struct span file);

#endif

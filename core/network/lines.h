// The lines of a file as people save it: with any kind of line end, a byte order mark, blank lines
// and comments after "#".
#ifndef CORE_NETWORK_LINES_H
#define CORE_NETWORK_LINES_H

#include "core/base/span.h"
#include "core/base/text.h"

// Zeroed but for `rest`.
struct lines {
    struct span rest;
    size_t number; // of the latest, from 1
};

// The next that says anything, without its comment and the blanks around it.
bool lines_next(struct lines *lines, struct span *line);

// Adds `line N, "LINE": ` and the reason, and returns false.
bool line_refuse(size_t number, struct span line, const char *reason, struct text *why);

#endif

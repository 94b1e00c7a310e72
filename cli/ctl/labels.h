// Values as short strings for printf: printf("%s", rate_label(rate).text).
#ifndef CLI_CTL_LABELS_H
#define CLI_CTL_LABELS_H

#include "core/base/text.h"
#include "core/policy/match.h"
#include "core/tokens/rate_source.h"

struct label {
    char text[400]; // holds a host's name with every byte escaped
};

struct label size_label(uint64_t bytes);
struct label rate_label(uint64_t rate);
struct label duration_label(uint64_t duration_ns);
struct label match_label(const struct match *match);

// At most six characters: "1023", "1.50M".
struct label compact_label(uint64_t amount);

// Somebody else's string, safe on a terminal. It gets quotes where anything had to be escaped.
struct label name_label(const char *name);

#endif

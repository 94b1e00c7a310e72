// The lists in RULES, EXCEPT and SCHEDULE: splits them, bounds them, and says where a bad entry is.
#ifndef CORE_POLICY_ENTRIES_H
#define CORE_POLICY_ENTRIES_H

#include "core/base/span.h"
#include "core/base/text.h"

// Semicolons and line ends separate entries in every list. Empty entries are skipped, and so is
// everything from "#" to the end of its line.
enum separators {
    BY_SEMICOLON,
    BY_COMMA_TOO,
    BY_BLANK_TOO,
};

struct list_syntax {
    enum separators separators;
    size_t max_entries;
    // Stores the entry as number `index` of `list`, or adds the reason to `why`.
    bool (*parse_entry)(struct span entry, void *list, size_t index, struct text *why);
};

// `*count` is 0 after a failure.
bool entries_parse(struct span typed, const struct list_syntax *syntax, void *list, size_t *count,
                   struct text *why);

#endif

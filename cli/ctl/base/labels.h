// Values as short strings for printf: printf("%s", rate_label(rate).text).
#ifndef CLI_CTL_BASE_LABELS_H
#define CLI_CTL_BASE_LABELS_H

#include "core/base/span.h"
#include "core/base/text.h"
#include "core/rules/policy.h"
#include "core/tokens/quota.h"

struct label {
    char text[400]; // holds a host's name with every byte escaped
};

__attribute__((format(printf, 1, 2))) struct label formatted_label(const char *format, ...);

struct label number_label(uint64_t number);
struct label rate_label(uint64_t rate);
struct label bit_rate_label(uint64_t rate);
struct label duration_label(uint64_t duration_ns);
struct label match_label(const struct match *match);
struct label rule_label(const struct rule *rule); // ":5432 latency=5 ms"
struct label network_label(const struct network *network);
struct label burst_label(struct burst burst);

// "250 MB left of 1 GB".
struct label quota_label(const struct quota *quota);

// These two take the units in which `limit` was given. The second has at most six characters:
// "1023", "1.50M", "500kB".
struct label size_label_like(uint64_t bytes, uint64_t limit);
struct label compact_label(uint64_t amount, uint64_t limit);

// Somebody else's string, safe on a terminal. It gets quotes where anything had to be escaped.
struct label name_label(const char *name);

// A word of the command line in quotes, or a placeholder if it could be a URL with a password.
struct label argument_label(struct span word);

// " (did you mean --rate?)", or "" if `meant` is NULL.
struct label suggestion_label(const char *prefix, const char *meant);

// Like text_refuse, with a format.
__attribute__((format(printf, 2, 3))) bool refuse(struct text *why, const char *format, ...);

#endif

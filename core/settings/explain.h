// The settings as they were understood, for people.
#ifndef CORE_SETTINGS_EXPLAIN_H
#define CORE_SETTINGS_EXPLAIN_H

#include "core/settings/settings.h"

// Room for the longest lists.
#define EXPLAIN_MAX ((size_t)512 * 1024)

// Adds whole lines. With a `peer`, they end with the limits that it would get at `wall_ns`.
void explain_settings(const struct settings *settings, const struct endpoint *peer, int64_t wall_ns,
                      struct text *text);

// Lowers `rate` to what `peer` would get, or without one to the main limit.
void explain_narrow(const struct settings *settings, const struct endpoint *peer, int64_t wall_ns,
                    uint64_t rate[DIRECTIONS]);

// Adds a paragraph with what several sets of limits leave.
void explain_total(const uint64_t rate[DIRECTIONS], struct text *text);

// Ends a line with what happens once a quota is spent.
void explain_after_quota(const struct settings *settings, struct text *text);

// "from 16 KiB/s to 1 MiB/s, for a delay of 15 ms", with the defaults filled in.
void auto_bounds_describe(struct auto_bounds bounds, struct text *text);

#endif

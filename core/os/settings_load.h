#ifndef CORE_OS_SETTINGS_LOAD_H
#define CORE_OS_SETTINGS_LOAD_H

#include "core/settings/settings.h"

// settings_parse, with what that needs from the system: the working directory for a relative path,
// and the time zone for a timetable.
bool settings_load(struct settings *settings, const struct raw_settings *raw, struct text *why);

#endif

// Takes one setting's value to its field. Which value is in force is for settings.c to decide.
#ifndef CORE_SETTINGS_SETTING_VALUE_H
#define CORE_SETTINGS_SETTING_VALUE_H

#include "core/settings/settings.h"

bool setting_parse_value(struct settings *settings, enum setting_id id, struct span typed,
                         const char *directory, struct text *why);

// "1", "yes", "true" or "on", and their opposites.
bool parse_switch(struct span typed, bool *is_on, struct text *why);

bool parse_engine(struct span typed, enum engine *engine, struct text *why);
bool parse_weight(struct span typed, uint64_t *weight, struct text *why);

// Writes the timetable's text anew, after its entries were changed.
void setting_respell_schedule(struct settings *settings);

#endif

// Limits a row of `top --all` that is in no pool. That takes root.
#ifndef CLI_CTL_TOP_TOP_ATTACH_H
#define CLI_CTL_TOP_TOP_ATTACH_H

#include "core/base/limit.h"
#include "core/base/text.h"

// As root it starts --attach, which ends with top. Otherwise `message` gets the line for sudo.
// `which` is DIRECTIONS for both, and `rate` has been checked.
void top_attach(const char *target, enum direction which, const char *rate, struct text *message);

// Adds to `message` what a helper has had to say. Returns whether there was anything.
bool top_attach_has_news(struct text *message);

// Once the screen is gone: ends the helpers, and prints the lines that would limit the same.
void top_attach_finish(void);

#endif

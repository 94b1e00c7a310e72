// Words for an errno. Unlike strerror, this neither locks nor allocates.
#ifndef CORE_REASON_H
#define CORE_REASON_H

#include "core/text.h"

void text_add_error(struct text *text, int error);

#endif

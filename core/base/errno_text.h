// Words for an errno. Unlike strerror, this neither locks nor allocates.
#ifndef CORE_BASE_ERRNO_TEXT_H
#define CORE_BASE_ERRNO_TEXT_H

#include "core/base/text.h"

void text_add_error(struct text *text, int error);

#endif

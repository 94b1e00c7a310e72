// The names that a program learns by asking a name server itself, as Go and c-ares do.
#ifndef CORE_OS_NAME_ANSWER_H
#define CORE_OS_NAME_ANSWER_H

#include "core/network/dns.h"

// Notes the addresses in the answer that waits on `socket`, and leaves it there. Callers take
// turns, as for names_note.
void name_answer_peek(int socket, bool is_stream, int64_t (*now_ns)(void));

#endif

#include "core/network/dns.h"

#include <string.h>

#include "core/base/base.h"
#include "core/network/lines.h"
#include "core/policy/values.h"

// RFC 1035 and RFC 3596.
#define HEADER_BYTES 12
#define IS_RESPONSE 0x80
#define QUESTION_TAIL_BYTES 4
#define RECORD_HEAD_BYTES 10
#define LABEL_MAX 63
#define NAME_TEXT_SIZE 256
#define TYPE_A 1
#define TYPE_AAAA 28

static unsigned word_at(const uint8_t *bytes)
{
    return (unsigned)bytes[0] << 8 | bytes[1];
}

// Returns where the name ends, which may be past `size`. A pointer to another name ends it.
static size_t take_name(const uint8_t *message, size_t size, size_t at, struct text *name)
{
    while (at < size && message[at] != 0 && message[at] <= LABEL_MAX) {
        size_t length = min_u64(message[at], size - at - 1);
        text_add(name, name->length > 0 ? "." : "");
        text_add_bytes(name, (const char *)message + at + 1, length);
        at += 1 + length;
    }
    return at + (at < size && message[at] != 0 ? 2 : 1);
}

void dns_read_answer(const uint8_t *message, size_t size, name_listener *listener)
{
    char buffer[NAME_TEXT_SIZE];
    struct text name = text_in(buffer, sizeof buffer);
    if (size < HEADER_BYTES || !(message[2] & IS_RESPONSE) || word_at(message + 4) != 1)
        return;
    size_t at = take_name(message, size, HEADER_BYTES, &name) + QUESTION_TAIL_BYTES;
    for (unsigned left = word_at(message + 6); left > 0 && !name.truncated; left--) {
        at = take_name(message, size, at, TEXT_UNHEARD) + RECORD_HEAD_BYTES;
        if (at > size || word_at(message + at - 2) > size - at)
            return;
        unsigned type = word_at(message + at - RECORD_HEAD_BYTES);
        size_t length = word_at(message + at - 2);
        if ((type == TYPE_A && length == 4) || (type == TYPE_AAAA && length == 16)) {
            uint8_t address[16] = {[10] = 0xff, 0xff};
            memcpy(address + sizeof address - length, message + at, length);
            listener(buffer, address);
        }
        at += length;
    }
}

void hosts_read(struct span file, name_listener *listener)
{
    struct lines lines = {.rest = file};
    for (struct span line, word; lines_next(&lines, &line);) {
        struct endpoint host;
        span_split(line, " \t", &word, &line);
        if (!parse_endpoint(word, &host, TEXT_UNHEARD))
            continue;
        while (line.length > 0) {
            char buffer[NAME_TEXT_SIZE];
            struct text name = text_in(buffer, sizeof buffer);
            span_split(span_trim(line), " \t", &word, &line);
            text_add_bytes(&name, word.data, word.length);
            listener(buffer, host.address);
        }
    }
}

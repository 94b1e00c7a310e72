// Users' strings, made safe for a terminal, a log or JSON.
#include "core/base/text.h"

#include <string.h>

#define QUOTED_MAX_BYTES 64
#define NOT_UTF8 UINT32_MAX

struct character {
    uint32_t code;
    size_t length;
};

static struct character first_character(const char *bytes, size_t count)
{
    static const uint32_t smallest_code[] = {0, 0, 0x80, 0x800, 0x10000};
    const struct character invalid = {NOT_UTF8, 1};
    unsigned char lead = (unsigned char)bytes[0];
    if (lead < 0x80)
        return (struct character){lead, 1};
    size_t length = 2 + (size_t)(lead >= 0xe0) + (size_t)(lead >= 0xf0);
    if (lead < 0xc0 || lead > 0xf4 || length > count)
        return invalid;
    uint32_t code = lead & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        unsigned char next = (unsigned char)bytes[i];
        if ((next & 0xc0) != 0x80)
            return invalid;
        code = code << 6 | (next & 0x3fU);
    }
    if (code < smallest_code[length] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
        return invalid;
    return (struct character){code, length};
}

// Controls, and the invisible characters that break a line or change its direction.
static bool is_unprintable(uint32_t code)
{
    return code < 0x20 || (code >= 0x7f && code <= 0x9f) || (code >= 0x200b && code <= 0x200f) ||
           (code >= 0x2028 && code <= 0x202e) || (code >= 0x2060 && code <= 0x2069) ||
           code == 0xfeff;
}

// The escapes that C and JSON have in common.
static const char *short_escape(uint32_t code)
{
    switch (code) {
    case '"':
        return "\\\"";
    case '\\':
        return "\\\\";
    case '\n':
        return "\\n";
    case '\r':
        return "\\r";
    case '\t':
        return "\\t";
    default:
        return NULL;
    }
}

static void add_character(struct text *text, const char *bytes, struct character character)
{
    const char *escape = short_escape(character.code);
    if (escape != NULL) {
        text_add(text, escape);
    } else if (is_unprintable(character.code)) {
        text_add(text, "\\u");
        text_add_hex(text, character.code, 4);
    } else {
        text_add_bytes(text, bytes, character.length);
    }
}

void text_add_quoted(struct text *text, const char *bytes, size_t count)
{
    size_t end = text->length + QUOTED_MAX_BYTES;
    size_t at = 0;
    text_add_char(text, '"');
    while (at < count && text->length <= end && !text->truncated) {
        struct character character = first_character(bytes + at, count - at);
        if (character.code == NOT_UTF8 ||
            (character.code < 0x80 && is_unprintable(character.code) &&
             short_escape(character.code) == NULL)) {
            text_add(text, "\\x");
            text_add_hex(text, (unsigned char)bytes[at], 2);
        } else {
            add_character(text, bytes + at, character);
        }
        at += character.length;
    }
    text_add(text, at < count ? "...\"" : "\"");
}

void text_add_json(struct text *text, const char *string)
{
    size_t count = strlen(string);
    text_add_char(text, '"');
    for (size_t at = 0; at < count;) {
        struct character character = first_character(string + at, count - at);
        if (character.code == NOT_UTF8)
            text_add(text, "\xef\xbf\xbd");
        else
            add_character(text, string + at, character);
        at += character.length;
    }
    text_add_char(text, '"');
}

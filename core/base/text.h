// Builds text in a caller's buffer, without malloc, stdio or the locale.
#ifndef CORE_BASE_TEXT_H
#define CORE_BASE_TEXT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// `data` always ends in a NUL. What does not fit is dropped, and `truncated` says so.
struct text {
    char *data;
    size_t size;
    size_t length;
    bool truncated;
};

// `size` is at least 1.
struct text text_in(char *buffer, size_t size);

// The rest of its buffer, for another string. There must be a byte left past its NUL.
static inline struct text text_after(const struct text *text)
{
    return text_in(text->data + text->length + 1, text->size - text->length - 1);
}

void text_add(struct text *text, const char *string);
void text_add_bytes(struct text *text, const char *bytes, size_t count);
void text_add_number(struct text *text, uint64_t number);
void text_add_char(struct text *text, char byte);
void text_add_hex(struct text *text, uint32_t number, unsigned min_digits);

// A user's string in double quotes, with control characters escaped and a long one shortened.
void text_add_quoted(struct text *text, const char *bytes, size_t count);

// A JSON string with its quotes. Bytes that are not UTF-8 become U+FFFD.
void text_add_json(struct text *text, const char *string);

// Whether a limit is shorter in powers of 1000 than of 1024, and so was given as "1GB" or "8Mbit".
bool limit_is_decimal(uint64_t limit);

// For people: "1.5 MiB".
void text_add_size(struct text *text, uint64_t bytes);

// In the units of the limit that it is or goes with: "250 MB" of "1 GB".
void text_add_size_like(struct text *text, uint64_t bytes, uint64_t limit);

// "512 KiB/s", "500 kB/s", "unlimited" or "paused".
void text_add_rate(struct text *text, uint64_t rate);

// For people: "4.19 Mbit/s" for a rate of 524288; "50 ms" or "1.5 s".
void text_add_bit_rate(struct text *text, uint64_t rate);
void text_add_duration(struct text *text, uint64_t duration_ns);

// Exact, without trailing zeros: "0.4" for 400000000.
void text_add_billionths(struct text *text, uint64_t billionths);

// The `why` of a caller that has no use for the reason.
#define TEXT_UNHEARD (&(struct text){.data = (char[1]){""}, .size = 1})

// Adds `reason` and returns false, for a parser to return in turn.
static inline bool text_refuse(struct text *why, const char *reason)
{
    text_add(why, reason);
    return false;
}

#endif

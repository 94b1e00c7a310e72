#include "core/policy/entries.h"

#include "core/base/log.h"

static size_t separator_length(struct span span, enum separators separators)
{
    char byte = span.data[0];
    if (byte == ';' || byte == '\n' || byte == '\r' || (byte == ',' && separators == BY_COMMA_TOO))
        return 1;
    if (byte == '#') {
        struct span comment;
        span_split(span, "\r\n", &comment, &span);
        return comment.length;
    }
    return separators == BY_BLANK_TOO ? span_blank_length(span) : 0;
}

static bool take_entry(struct span *rest, enum separators separators, struct span *entry)
{
    while (rest->length > 0) {
        size_t length = 0;
        size_t gap = 0;
        while (length < rest->length &&
               (gap = separator_length(span_after(*rest, length), separators)) == 0)
            length++;
        *entry = span_trim(span_head(*rest, length));
        *rest = span_after(*rest, length + gap);
        if (entry->length > 0)
            return true;
    }
    return false;
}

static void add_position(struct text *why, struct span typed, struct span entry, size_t index)
{
    size_t line = 1;
    size_t column = 1;
    for (const char *at = typed.data; at < entry.data; at++) {
        bool starts_character = ((unsigned char)*at & 0xc0) != 0x80;
        line += *at == '\n';
        column = *at == '\n' ? 1 : column + starts_character;
    }
    text_add(why, "entry ");
    text_add_number(why, index + 1);
    text_add(why, " at ");
    if (span_count(span_trim(typed), '\n') > 0) {
        text_add(why, "line ");
        text_add_number(why, line);
        text_add(why, ", ");
    }
    text_add(why, "column ");
    text_add_number(why, column);
    text_add(why, ", ");
    text_add_quoted(why, entry.data, entry.length);
    text_add(why, ": ");
}

bool entries_parse(struct span typed, const struct list_syntax *syntax, void *list, size_t *count,
                   struct text *why)
{
    char buffer[LOG_LINE_MAX];
    struct text reason = text_in(buffer, sizeof buffer);
    struct span rest = span_clean(typed);
    struct span entry;
    size_t index = 0;
    *count = 0;
    for (; take_entry(&rest, syntax->separators, &entry); index++) {
        if (index == syntax->max_entries) {
            text_add(why, "too many entries; the most is ");
            text_add_number(why, syntax->max_entries);
            return false;
        }
        if (!syntax->parse_entry(entry, list, index, &reason)) {
            add_position(why, typed, entry, index);
            return text_refuse(why, reason.data);
        }
    }
    *count = index;
    return true;
}

#include "core/base/json.h"

static void begin_value(struct text *text, const char *key)
{
    const char *last = text->length > 0 ? &text->data[text->length - 1] : "\n";
    if (*last != '{' && *last != '[' && *last != '\n')
        text_add_char(text, ',');
    if (key != NULL) {
        text_add_json(text, key);
        text_add_char(text, ':');
    }
}

void json_open(struct text *text, const char *key, char bracket)
{
    begin_value(text, key);
    text_add_char(text, bracket);
}

void json_close(struct text *text, char bracket)
{
    text_add_char(text, bracket);
}

void json_string(struct text *text, const char *key, const char *value)
{
    begin_value(text, key);
    text_add_json(text, value);
}

void json_string_or_null(struct text *text, const char *key, const char *value)
{
    if (value != NULL && *value != '\0')
        json_string(text, key, value);
    else
        json_null(text, key);
}

void json_number(struct text *text, const char *key, uint64_t value)
{
    begin_value(text, key);
    text_add_number(text, value);
}

void json_number_or_null(struct text *text, const char *key, uint64_t value, bool is_null)
{
    if (is_null)
        json_null(text, key);
    else
        json_number(text, key, value);
}

void json_billionths(struct text *text, const char *key, uint64_t billionths)
{
    begin_value(text, key);
    text_add_billionths(text, billionths);
}

void json_flag(struct text *text, const char *key, bool value)
{
    begin_value(text, key);
    text_add(text, value ? "true" : "false");
}

void json_null(struct text *text, const char *key)
{
    begin_value(text, key);
    text_add(text, "null");
}

// Writes JSON without spaces into a text, commas included. `key` is NULL in an array and at the
// top.
#ifndef CORE_BASE_JSON_H
#define CORE_BASE_JSON_H

#include "core/base/text.h"

// `bracket` is '{' or '[', and then '}' or ']'.
void json_open(struct text *text, const char *key, char bracket);
void json_close(struct text *text, char bracket);

void json_string(struct text *text, const char *key, const char *value);
void json_string_or_null(struct text *text, const char *key, const char *value); // for NULL and ""
void json_number(struct text *text, const char *key, uint64_t value);
void json_number_or_null(struct text *text, const char *key, uint64_t value, bool is_null);
void json_billionths(struct text *text, const char *key, uint64_t billionths);
void json_flag(struct text *text, const char *key, bool value);
void json_null(struct text *text, const char *key);

#endif

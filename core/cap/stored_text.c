#include "core/cap/stored_text.h"

#include <string.h>

#include "core/base/limit.h"

#define CHECK "check"

// It follows one name in a kept pool's file of version 2.
#define STRAY_BYTE "\xa0"

static void begin_line(struct text *text, const char *name)
{
    text_add(text, text->length > 0 ? "\n" : "");
    text_add(text, name);
    text_add(text, " ");
}

void stored_text_spell(struct stored_format format, const void *record, struct text *text)
{
    begin_line(text, format.heading);
    text_add_number(text, format.version);
    for (const struct stored_field *field = format.fields; field < format.fields + format.count;
         field++) {
        const char *value = (const char *)record + field->offset;
        begin_line(text, field->name);
        if (field->is_device)
            text_add(text, value);
        else
            text_add_number(text, *(const uint64_t *)value);
    }
    text_add(text, "\n");
    uint32_t sum = span_hash(span_of(text->data));
    text_add(text, CHECK " ");
    text_add_number(text, sum);
    text_add(text, "\n");
}

static bool take_line(struct span *rest, const char *name, struct span *value)
{
    return span_split(*rest, "\n", value, rest) && span_take_prefix(value, name) &&
           (span_take_prefix(value, " ") || span_take_prefix(value, STRAY_BYTE " "));
}

static bool take_number(struct span *rest, const char *name, uint64_t *number)
{
    struct span value;
    return take_line(rest, name, &value) && span_to_u64(value, number);
}

static bool take_device(struct span *rest, const char *name, char device[DEVICE_NAME_SIZE])
{
    struct span value;
    if (!take_line(rest, name, &value) || value.length >= DEVICE_NAME_SIZE ||
        span_count(value, '\0') > 0)
        return false;
    memset(device, 0, DEVICE_NAME_SIZE);
    memcpy(device, value.data, value.length);
    return true;
}

int stored_text_parse(struct stored_format format, void *record, struct span file)
{
    struct span rest = file;
    uint64_t version;
    if (!take_number(&rest, format.heading, &version) || version == 0)
        return STORE_DAMAGED;
    if (version > format.version)
        return STORE_TOO_NEW;
    for (const struct stored_field *field = format.fields; field < format.fields + format.count;
         field++) {
        char *value = (char *)record + field->offset;
        if (field->since_version <= version &&
            !(field->is_device ? take_device(&rest, field->name, value)
                               : take_number(&rest, field->name, (uint64_t *)value)))
            return STORE_DAMAGED;
    }
    uint32_t sum = span_hash(span_head(file, file.length - rest.length));
    uint64_t check;
    return take_number(&rest, CHECK, &check) && check == sum && rest.length == 0 ? 0
                                                                                 : STORE_DAMAGED;
}

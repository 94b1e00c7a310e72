#include "cli/ctl/labels.h"

#include <stdio.h>
#include <string.h>

static struct label label_by(void (*add)(struct text *text, uint64_t value), uint64_t value)
{
    struct label label;
    struct text text = text_in(label.text, sizeof label.text);
    add(&text, value);
    return label;
}

struct label size_label(uint64_t bytes)
{
    return label_by(text_add_size, bytes);
}

struct label rate_label(uint64_t rate)
{
    return label_by(text_add_rate, rate);
}

struct label duration_label(uint64_t duration_ns)
{
    return label_by(text_add_duration, duration_ns / NS_PER_MS * NS_PER_MS);
}

struct label match_label(const struct match *match)
{
    struct label label;
    struct text text = text_in(label.text, sizeof label.text);
    match_describe(match, &text);
    return label;
}

struct label compact_label(uint64_t amount)
{
    struct label label;
    const char *letter = " KMGTPE";
    double value = (double)amount;
    for (; value >= 1023.5; letter++)
        value /= 1024;
    int places = (value < 9.995) + (value < 99.95);
    if (*letter == ' ')
        snprintf(label.text, sizeof label.text, "%.0f", value);
    else
        snprintf(label.text, sizeof label.text, "%.*f%c", places, value, *letter);
    return label;
}

struct label name_label(const char *name)
{
    struct label label;
    struct text text = text_in(label.text, sizeof label.text);
    size_t length = strlen(name);
    text_add_quoted(&text, name, length);
    if (length > 0 && strchr(label.text, '\\') == NULL)
        snprintf(label.text, sizeof label.text, "%s", name);
    return label;
}

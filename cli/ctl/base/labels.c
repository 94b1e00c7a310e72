#include "cli/ctl/base/labels.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "core/base/log.h"

struct label formatted_label(const char *format, ...)
{
    struct label label;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(label.text, sizeof label.text, format, arguments);
    va_end(arguments);
    return label;
}

static struct label label_by(void (*add)(struct text *text, uint64_t value), uint64_t value)
{
    struct label label;
    struct text text = text_in(label.text, sizeof label.text);
    add(&text, value);
    return label;
}

struct label number_label(uint64_t number)
{
    return label_by(text_add_number, number);
}

struct label rate_label(uint64_t rate)
{
    return label_by(text_add_rate, rate);
}

struct label bit_rate_label(uint64_t rate)
{
    return label_by(text_add_bit_rate, rate);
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

struct label rule_label(const struct rule *rule)
{
    struct label label;
    struct text text = text_in(label.text, sizeof label.text);
    match_describe(&rule->match, &text);
    text_add(&text, rule->treatment.named & ~NAMES_RATES ? " " : "");
    treatment_describe(&rule->treatment, &text);
    return label;
}

struct label network_label(const struct network *network)
{
    struct label label;
    struct text text = text_in(label.text, sizeof label.text);
    network_describe(network, &text);
    return label;
}

struct label burst_label(struct burst burst)
{
    if (burst.bytes > 0)
        return size_label_like(burst.bytes, burst.bytes);
    return burst.duration_ns > 0 ? duration_label(burst.duration_ns)
                                 : (struct label){"the default"};
}

struct label quota_label(const struct quota *quota)
{
    struct label label;
    struct text text = text_in(label.text, sizeof label.text);
    quota_describe_left(&text, quota);
    return label;
}

struct label size_label_like(uint64_t bytes, uint64_t limit)
{
    struct label label;
    struct text text = text_in(label.text, sizeof label.text);
    text_add_size_like(&text, bytes, limit);
    return label;
}

struct label compact_label(uint64_t amount, uint64_t limit)
{
    bool is_decimal = limit_is_decimal(limit);
    const char *letter = is_decimal ? " kMGTPE" : " KMGTPE";
    double step = is_decimal ? 1000 : 1024;
    double value = (double)amount;
    for (; value >= step - 0.5; letter++)
        value /= step;
    int places = (value < 9.995) + (value < 99.95);
    if (*letter == ' ')
        return formatted_label("%.0f", value);
    return formatted_label("%.*f%c%s", places, value, *letter, is_decimal ? "B" : "");
}

static struct label quoted_label(struct span string)
{
    struct label label;
    struct text text = text_in(label.text, sizeof label.text);
    text_add_quoted(&text, string.data, string.length);
    return label;
}

struct label name_label(const char *name)
{
    struct label quoted = quoted_label(span_of(name));
    return *name != '\0' && strchr(quoted.text, '\\') == NULL ? formatted_label("%s", name)
                                                              : quoted;
}

struct label argument_label(struct span word)
{
    if (strcspn(word.data, "@?") < word.length || memmem(word.data, word.length, "://", 3))
        return (struct label){"(a URL, not shown)"};
    return quoted_label(word);
}

struct label suggestion_label(const char *prefix, const char *meant)
{
    return meant != NULL ? formatted_label(" (did you mean %s%s?)", prefix, meant)
                         : (struct label){""};
}

bool refuse(struct text *why, const char *format, ...)
{
    char reason[LOG_LINE_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    return text_refuse(why, reason);
}

// The traffic command.
#include <stdio.h>
#include <stdlib.h>

#include "cli/ctl/base/commands.h"
#include "cli/ctl/model/traffic_list.h"
#include "cli/sys/clock.h"
#include "core/base/json.h"
#include "core/throttle/report.h"

#define DEFAULT_NS (2 * NS_PER_S)
#define LEAST_NS (NS_PER_S / 10)
#define MOST_NS (86400 * NS_PER_S)
#define ROW "%7s %-15s %-10s %12s %12s  %-12s %s\n"

static bool parse_seconds(const char *typed, int64_t *duration_ns, struct text *why)
{
    char with_unit[64];
    uint64_t parsed_ns = 0;
    struct span number = span_trim(span_of(typed));
    bool is_bare = number.length > 0 && ascii_is_digit(number.data[number.length - 1]);
    snprintf(with_unit, sizeof with_unit, "%.*s%s", (int)number.length, number.data,
             is_bare ? "s" : "");
    if (!parse_duration(span_of(with_unit), &parsed_ns, TEXT_UNHEARD) || parsed_ns < LEAST_NS ||
        parsed_ns > MOST_NS)
        return text_refuse(why, "give a number from 0.1 to 86400");
    *duration_ns = (int64_t)parsed_ns;
    return true;
}

static void add_directions(struct text *json, const struct traffic_entry *entry)
{
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        json_open(json, direction_names[direction], '{');
        json_number(json, "rate", entry->rate[direction]);
        json_number(json, "bytes", entry->bytes[direction]);
        json_close(json, '}');
    }
}

// `is_process` is false for the rest, which has only its counts.
static void print_object(const struct traffic_entry *entry, bool is_process)
{
    static char buffer[8 * PATH_MAX];
    struct text json = text_in(buffer, sizeof buffer);
    const struct consumer *consumer = entry->consumer;
    json_open(&json, NULL, '{');
    if (is_process) {
        json_number_or_null(&json, "pid", (uint64_t)consumer->key.pid, consumer->key.pid == 0);
        json_string_or_null(&json, "program", consumer->program);
        json_number(&json, "uid", consumer->key.user);
        json_string_or_null(&json, "unit", consumer->unit);
        json_string_or_null(&json, "cgroup", consumer->cgroup);
        json_string_or_null(&json, "pool", entry->pool);
    }
    add_directions(&json, entry);
    json_close(&json, '}');
    fputs(buffer, stdout);
}

static void print_json(const struct traffic_list *list)
{
    fputs("{\"processes\":[", stdout);
    for (size_t i = 0; i < list->count; i++) {
        fputs(i > 0 ? "," : "", stdout);
        print_object(&list->entries[i], true);
    }
    fputs("],\"other\":", stdout);
    print_object(&list->other, false);
    puts("}");
}

static struct label speed_label(uint64_t rate)
{
    return formatted_label("%s/s", size_label_like(rate, 0).text);
}

static struct label dash_or_name(const char *name)
{
    return *name != '\0' ? name_label(name) : (struct label){"-"};
}

static void print_text(const struct traffic_list *list)
{
    printf(ROW, "PID", "PROGRAM", "USER", "UP", "DOWN", "POOL", "UNIT");
    for (size_t i = 0; i < list->count; i++) {
        const struct traffic_entry *entry = &list->entries[i];
        const struct consumer *consumer = entry->consumer;
        printf(ROW, consumer->key.pid != 0 ? number_label((uint64_t)consumer->key.pid).text : "-",
               dash_or_name(consumer->program).text, traffic_user_label(consumer).text,
               speed_label(entry->rate[UP]).text, speed_label(entry->rate[DOWN]).text,
               dash_or_name(entry->pool).text, dash_or_name(consumer->unit).text);
    }
    printf(ROW, "-", "other", "-", speed_label(list->other.rate[UP]).text,
           speed_label(list->other.rate[DOWN]).text, "-", "-");
}

int command_traffic(const struct options *options)
{
    char buffer[LOG_LINE_MAX];
    struct text why = text_in(buffer, sizeof buffer);
    int64_t duration_ns = DEFAULT_NS;
    const char *seconds = option_to_parse(options, OPTION_SECONDS, &why);
    if (seconds != NULL && !parse_seconds(seconds, &duration_ns, &why))
        return complain(EXIT_USAGE, buffer);
    why = text_in(buffer, sizeof buffer);
    if (!traffic_begin(&why))
        return complain(EXIT_FAILURE, buffer);
    for (int64_t end_ns = clock_now_ns() + duration_ns; clock_now_ns() < end_ns;)
        traffic_wait(-1, end_ns);
    (options->value[OPTION_JSON] ? print_json : print_text)(traffic_list_measure(0));
    return EXIT_SUCCESS;
}

#include "core/network/scenario.h"

#include "core/base/base.h"
#include "core/policy/unit.h"
#include "core/policy/values.h"

#define REASON_SIZE 256

static struct span take_word(struct span *rest)
{
    size_t length = 0;
    while (length < rest->length && span_blank_length(span_after(*rest, length)) == 0)
        length++;
    struct span word = span_head(*rest, length);
    *rest = span_trim(span_after(*rest, length));
    return word;
}

// A blank may stand before the unit, and a colon after it.
static bool parse_step(struct scenario_step *step, struct text *why)
{
    uint64_t at_ns;
    step->command = step->line;
    struct span time = take_word(&step->command);
    struct span rest = step->command;
    struct span unit = take_word(&rest);
    span_take_suffix(&unit, ":");
    if (unit_of_time(unit) != 0) {
        time.length = (size_t)(unit.data + unit.length - time.data);
        step->command = rest;
    }
    span_take_suffix(&time, ":");
    if (time.length == 0 || ascii_is_letter(time.data[0]) || step->command.length == 0 ||
        span_count(step->line, '\0') > 0)
        return text_refuse(why, "a time and a command are expected, as in 10s offline");
    bool is_time = parse_duration(time, &at_ns, why);
    step->at_ns = is_time ? (int64_t)at_ns : 0;
    return is_time;
}

static bool add_step(struct scenario *scenario, struct scenario_step step, struct text *why)
{
    if (!parse_step(&step, why))
        return false;
    if (scenario->period_ns != 0)
        return text_refuse(why, "nothing may follow repeat");
    if (scenario->count > 0 && step.at_ns < scenario->steps[scenario->count - 1].at_ns)
        return text_refuse(why, "it is earlier than the line before; times count from the start");
    if (span_is(step.command, "repeat")) {
        scenario->period_ns = step.at_ns;
        return step.at_ns >= SCENARIO_REPEAT_MIN_NS ||
               text_refuse(why, "a round takes at least 10ms");
    }
    if (scenario->count == SCENARIO_STEPS_MAX)
        return text_refuse(why, "too many steps; the most is 10000");
    scenario->steps[scenario->count++] = step;
    return true;
}

bool scenario_parse(struct scenario *scenario, struct span file, struct text *why)
{
    char buffer[REASON_SIZE];
    struct text reason = text_in(buffer, sizeof buffer);
    struct lines lines = {.rest = file};
    *scenario = (struct scenario){.steps = scenario->steps};
    for (struct span line; lines_next(&lines, &line);)
        if (!add_step(scenario, (struct scenario_step){.number = lines.number, .line = line},
                      &reason))
            return line_refuse(lines.number, line, buffer, why);
    return scenario->count > 0 ||
           text_refuse(why, "it has no step; try a line such as 10s offline");
}

int64_t scenario_due_ns(const struct scenario *scenario, uint64_t step)
{
    if (scenario->period_ns == 0 && step >= scenario->count)
        return NEVER_NS;
    return (int64_t)(step / scenario->count) * scenario->period_ns +
           scenario->steps[step % scenario->count].at_ns;
}

uint64_t scenario_catch_up(const struct scenario *scenario, uint64_t step, int64_t now_ns)
{
    if (scenario->period_ns == 0)
        return step;
    int64_t rounds_behind = (now_ns - scenario_due_ns(scenario, step)) / scenario->period_ns;
    return step + (uint64_t)max_i64(rounds_behind - 1, 0) * scenario->count;
}

bool scenario_split(char *command, char *words[STEP_WORDS_MAX + 1], struct text *why)
{
    size_t count = 0;
    char *end = command;
    char quote = 0;
    bool is_in_word = false;
    for (struct span rest = span_of(command); rest.length > 0;) {
        char byte = rest.data[0];
        size_t blank = quote != 0 ? 0 : span_blank_length(rest);
        rest = span_after(rest, max_u64(blank, 1));
        if (blank == 0 && !is_in_word) {
            if (count == STEP_WORDS_MAX)
                return text_refuse(why, "too many words");
            words[count++] = end;
        }
        if (blank > 0 && is_in_word)
            *end++ = '\0';
        else if (quote != 0 ? byte == quote : byte == '"' || byte == '\'')
            quote = (char)(quote != 0 ? 0 : byte);
        else if (blank == 0)
            *end++ = byte;
        is_in_word = blank == 0;
    }
    *end = '\0';
    words[count] = NULL;
    return quote == 0 || text_refuse(why, "the closing quote is missing");
}

// The input as a trace, a scenario, /etc/hosts and a name server's answer.
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "core/network/dns.h"
#include "core/network/scenario.h"
#include "core/network/trace.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void note(const char *name, const uint8_t address[16])
{
    names_note(span_of(name), address, NULL);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct scenario_step steps[SCENARIO_STEPS_MAX];
    struct span file = {(const char *)data, size};
    struct scenario scenario = {.steps = steps};
    struct trace trace = {.times_ms = calloc(trace_room_for(file), sizeof *trace.times_ms)};
    if (trace.times_ms != NULL && trace_parse(&trace, file, TEXT_UNHEARD))
        assert(trace_take_whole(&trace, NS_PER_S, size) >= NS_PER_S);
    free(trace.times_ms);
    if (scenario_parse(&scenario, file, TEXT_UNHEARD)) {
        char *words[STEP_WORDS_MAX + 1];
        char *command = strndup(steps[0].command.data, steps[0].command.length);
        scenario_split(command, words, TEXT_UNHEARD);
        free(command);
        assert(scenario_due_ns(&scenario, scenario.count) >= steps[scenario.count - 1].at_ns);
    }
    hosts_read(file, note);
    dns_read_answer(data, size, note);
    names_forget_lasting();
    return 0;
}

#include "cli/relay/job/unlimited.h"

#include <string.h>

#include "cli/relay/job/step.h"
#include "cli/relay/job/tunnel.h"
#include "cli/sys/process.h"
#include "core/base/base.h"
#include "core/base/log.h"
#include "core/base/text.h"
#include "core/exec/local_tool.h"

static const char *const explanations[] = {
    [ESCAPE_UDP] = "has a UDP socket at a descriptor that the relay does not watch (it was "
                   "inherited, passed in, moved by dup2, or is one too many for ulimit -n): only "
                   "its calls with an address or a batch are limited",
    [ESCAPE_UDP_SPLICE] = "uses sendfile or splice on a UDP socket, which the relay does not limit",
    [ESCAPE_UDP_UNDELAYED] =
        "sends datagrams with MSG_MORE, UDP_CORK or MSG_ZEROCOPY, which the slow "
        "network neither delays nor drops",
    [ESCAPE_UDP_NESTED] = "sends datagrams under a relay inside the slow network, whose own limits "
                          "they pass; give all settings to one launcher",
    [ESCAPE_PROTOCOL] = "uses a protocol other than TCP and UDP, which the relay does not limit",
    [ESCAPE_INHERITED] = "has a network socket from outside the job, which the relay cannot limit",
    [ESCAPE_IO_URING] = "uses io_uring: datagrams, and connections that it opens or accepts, are "
                        "not limited if they go through a ring",
    [ESCAPE_HIDDEN] = "cannot be inspected (it is not dumpable, or runs as another user): any "
                      "connections that it makes are not limited",
    [ESCAPE_NAMESPACE] = "is in another network namespace, where the relay does not limit it",
};

static unsigned reported;

bool unlimited_is_reported(enum escape escape)
{
    return reported >> escape & 1;
}

void unlimited_report(enum escape escape, pid_t thread)
{
    char name[32] = "";
    char buffer[LOG_LINE_MAX];
    struct text line = text_in(buffer, sizeof buffer);

    if (unlimited_is_reported(escape) ||
        (escape == ESCAPE_NAMESPACE && tunnel_way_out(thread) == WAY_HELPER))
        return;
    if (thread != 0)
        process_name(thread, name, sizeof name);
    if (escape == ESCAPE_HIDDEN && is_local_tool(name, NULL))
        return;
    reported |= 1U << escape;
    const struct step *step = step_find(step_attended());
    const char *who = name[0] || !step ? name : step->program;
    text_add_quoted(&line, who, strlen(who));
    text_add_char(&line, ' ');
    text_add(&line, explanations[escape]);
    log_line(LEVEL_WARN, buffer);
}

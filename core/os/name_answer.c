#include "core/os/name_answer.h"

#include <netinet/in.h>
#include <string.h>
#include <sys/socket.h>

#include "core/network/lines.h"
#include "core/os/kernel.h"

#define ANSWER_MAX_BYTES 4096
#define STREAM_PREFIX_BYTES 2

static char resolver_file[ANSWER_MAX_BYTES];
static int64_t (*clock_ns)(void);

// The program may have asked for the name without that domain.
static void note_without_domains(struct span name, struct span domains, const uint8_t address[16])
{
    for (struct span domain; domains.length > 0;) {
        span_split(span_trim(domains), " \t", &domain, &domains);
        span_take_suffix(&domain, ".");
        if (name.length <= domain.length + 1)
            continue;
        size_t dot = name.length - domain.length - 1;
        if (name.data[dot] == '.' &&
            strncasecmp(name.data + dot + 1, domain.data, domain.length) == 0)
            names_note(span_head(name, dot), address, clock_ns);
    }
}

static void note_answer(const char *name, const uint8_t address[16])
{
    struct lines lines = {.rest = span_of(resolver_file)};
    names_note(span_of(name), address, clock_ns);
    for (struct span line; lines_next(&lines, &line);)
        if (span_take_prefix(&line, "search") || span_take_prefix(&line, "domain"))
            note_without_domains(span_of(name), line, address);
}

void name_answer_peek(int socket, bool is_stream, int64_t (*now_ns)(void))
{
    static uint8_t message[ANSWER_MAX_BYTES];
    long start = is_stream ? STREAM_PREFIX_BYTES : 0;
    struct sockaddr_in6 sender = {0}; // the port is at the same place for IPv4
    socklen_t length = sizeof sender;
    long size = KERNEL(SYS_recvfrom, socket, message, sizeof message, MSG_PEEK | MSG_DONTWAIT,
                       &sender, &length);
    if (size <= start || (!is_stream && ntohs(sender.sin6_port) != DNS_PORT))
        return;
    if (!kernel_read_file("/etc/resolv.conf", resolver_file, sizeof resolver_file))
        resolver_file[0] = '\0';
    clock_ns = now_ns;
    dns_read_answer(message + start, (size_t)(size - start), note_answer);
}

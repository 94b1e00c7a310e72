#include "cli/relay/channel.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "cli/stand_in/notice.h"
#include "core/base/log.h"

bool channel_open(int ends[2])
{
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return false;
    for (int i = 0; i < 2; i++)
        ends[i] = above_standard_fds(ends[i]);
    return ends[0] >= 0 && ends[1] >= 0;
}

void channel_send(int end, enum note_kind kind, int value)
{
    send(end, &(struct note){kind, value}, sizeof(struct note), MSG_NOSIGNAL | MSG_DONTWAIT);
}

// An end that is closed with notes unread gives the other ECONNRESET, ahead of what it had sent.
bool channel_receive(int end, struct note *note)
{
    ssize_t got;
    do
        got = recv(end, note, sizeof *note, 0);
    while (got < 0 && (errno == EINTR || errno == ECONNRESET));
    return got == sizeof *note;
}

void say_cannot_start(const char *what, int error)
{
    char line[LOG_LINE_MAX];
    snprintf(line, sizeof line, "cannot start the relay: %s: %s", what, strerror(error));
    log_line(LEVEL_ERROR, line);
}

#include "cli/sys/channel.h"

#include <sys/socket.h>

#include "cli/sys/descriptors.h"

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

bool channel_send_fd(int end, enum note_kind kind, int value, int fd)
{
    return message_send(end, &(struct note){kind, value}, sizeof(struct note), fd);
}

bool channel_receive_fd(int end, struct note *note, int *fd)
{
    return message_receive(end, note, sizeof *note, fd);
}

bool channel_receive(int end, struct note *note)
{
    return channel_receive_fd(end, note, &(int){0});
}

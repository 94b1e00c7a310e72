#include "cli/sys/channel.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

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

union one_descriptor {
    struct cmsghdr header;
    char room[CMSG_SPACE(sizeof(int))];
};

bool channel_write(int end, const void *data, size_t size, int fd)
{
    union one_descriptor control = {.header = {.cmsg_len = CMSG_LEN(sizeof fd),
                                               .cmsg_level = SOL_SOCKET,
                                               .cmsg_type = SCM_RIGHTS}};
    struct msghdr message = {.msg_iov = &(struct iovec){(void *)data, size},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = fd >= 0 ? sizeof control : 0};
    memcpy(CMSG_DATA(&control.header), &fd, sizeof fd);
    return syscall(SYS_sendmsg, end, &message, MSG_NOSIGNAL, UNSTOPPED_MARK) > 0;
}

// An end that is closed with messages unread gives the other ECONNRESET, ahead of what it had sent.
bool channel_read(int end, void *data, size_t size, int *fd)
{
    union one_descriptor control = {.room = {0}};
    struct msghdr message = {.msg_iov = &(struct iovec){data, size},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = CMSG_LEN(sizeof *fd)};
    ssize_t got;
    do
        got = recvmsg(end, &message, MSG_CMSG_CLOEXEC);
    while (got < 0 && (errno == EINTR || errno == ECONNRESET));
    *fd = -1;
    if (control.header.cmsg_type == SCM_RIGHTS)
        memcpy(fd, CMSG_DATA(&control.header), sizeof *fd);
    return got == (ssize_t)size;
}

bool channel_send_fd(int end, enum note_kind kind, int value, int fd)
{
    return channel_write(end, &(struct note){kind, value}, sizeof(struct note), fd);
}

bool channel_receive_fd(int end, struct note *note, int *fd)
{
    return channel_read(end, note, sizeof *note, fd);
}

bool channel_receive(int end, struct note *note)
{
    return channel_receive_fd(end, note, &(int){0});
}

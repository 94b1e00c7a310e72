#include "cli/stand_in/notice.h"

#include <string.h>

union control {
    struct cmsghdr first;
    char room[CMSG_SPACE(sizeof(struct ucred)) + CMSG_SPACE(NOTICE_FDS_MAX * sizeof(int))];
};

static void take_control(struct notice *notice, struct cmsghdr *part)
{
    if (part->cmsg_type == SCM_CREDENTIALS) {
        struct ucred credentials;
        memcpy(&credentials, CMSG_DATA(part), sizeof credentials);
        notice->sender = credentials.pid;
        notice->user = credentials.uid;
    } else if (part->cmsg_type == SCM_RIGHTS) {
        notice->fd_count = (part->cmsg_len - CMSG_LEN(0)) / sizeof(int);
        memcpy(notice->fds, CMSG_DATA(part), notice->fd_count * sizeof(int));
    }
}

bool notice_receive(int socket, struct notice *notice)
{
    union control control;
    struct iovec text = {notice->text, NOTICE_BYTES_MAX};
    struct msghdr message = {.msg_iov = &text,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    *notice = (struct notice){0};
    ssize_t got = recvmsg(socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (got < 0)
        return false;
    notice->length = message.msg_flags & MSG_TRUNC ? 0 : (size_t)got;
    notice->text[notice->length] = '\0';
    for (struct cmsghdr *part = CMSG_FIRSTHDR(&message); part; part = CMSG_NXTHDR(&message, part))
        take_control(notice, part);
    return true;
}

void notice_send(int socket, const struct notice *notice, const void *address, socklen_t size)
{
    size_t fd_bytes = notice->fd_count * sizeof(int);
    union control control = {.room = {0}};
    struct iovec text = {(void *)notice->text, notice->length};
    struct msghdr message = {.msg_name = (void *)address,
                             .msg_namelen = size,
                             .msg_iov = &text,
                             .msg_iovlen = 1,
                             .msg_control = fd_bytes > 0 ? &control : NULL,
                             .msg_controllen = fd_bytes > 0 ? CMSG_SPACE(fd_bytes) : 0};
    control.first.cmsg_len = CMSG_LEN(fd_bytes);
    control.first.cmsg_level = SOL_SOCKET;
    control.first.cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(&control.first), notice->fds, fd_bytes);
    sendmsg(socket, &message, MSG_NOSIGNAL);
}

void notice_close(struct notice *notice)
{
    while (notice->fd_count > 0)
        close(notice->fds[--notice->fd_count]);
}

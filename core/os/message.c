#include "core/os/message.h"

#include <string.h>
#include <sys/socket.h>

#include "core/os/kernel.h"

// A user may have no more descriptors on their way than the sender may have open, and a burst of
// steps has more until the relay has caught up.
#define NAP_MS 10
#define NAPS_MAX 500

union one_descriptor {
    struct cmsghdr header;
    char room[CMSG_SPACE(sizeof(int))];
};

bool message_send(int socket, const void *data, size_t size, int fd)
{
    union one_descriptor control = {.header = {.cmsg_len = CMSG_LEN(sizeof fd),
                                               .cmsg_level = SOL_SOCKET,
                                               .cmsg_type = SCM_RIGHTS}};
    struct msghdr message = {.msg_iov = &(struct iovec){(void *)data, size},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = fd >= 0 ? sizeof control : 0};
    memcpy(CMSG_DATA(&control.header), &fd, sizeof fd);
    for (int naps = 0;; naps++) {
        long sent = KERNEL(SYS_sendmsg, socket, &message, MSG_NOSIGNAL, UNSTOPPED_MARK);
        if (sent != -ETOOMANYREFS || naps == NAPS_MAX)
            return with_errno(sent) > 0;
        kernel_nap(NAP_MS);
    }
}

// An end that is closed with messages unread gives the other ECONNRESET, ahead of what it had sent.
bool message_receive(int socket, void *data, size_t size, int *fd)
{
    union one_descriptor control = {.room = {0}};
    struct msghdr message = {.msg_iov = &(struct iovec){data, size},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = CMSG_LEN(sizeof *fd)};
    long got;
    do
        got = KERNEL(SYS_recvmsg, socket, &message, MSG_CMSG_CLOEXEC);
    while (got == -EINTR || got == -ECONNRESET);
    *fd = -1;
    if (control.header.cmsg_type == SCM_RIGHTS)
        memcpy(fd, CMSG_DATA(&control.header), sizeof *fd);
    return with_errno(got) == (long)size;
}

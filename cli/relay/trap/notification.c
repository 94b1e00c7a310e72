#include "cli/relay/trap/notification.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cli/relay/trap/caller.h"
#include "cli/relay/trap/signal_hold.h"
#include "cli/relay/trap/socket_fetch.h"
#include "cli/sys/process.h"
#include "core/base/base.h"

// A later kernel's messages may be longer than the headers say.
union message {
    char room[512];
    struct seccomp_notif raw;
    struct seccomp_notif_resp response;
};

struct delivery {
    const struct notification *notification;
    struct {
        uint64_t pointer;
        const void *data;
        size_t size;
    } part[2];
    int result;
};

// Since Linux 6.6, caller and relay can hand the processor straight to each other.
void notifications_open(int listener)
{
    ioctl(listener, SECCOMP_IOCTL_NOTIF_SET_FLAGS, SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP);
}

bool notifications_fit(void)
{
    struct seccomp_notif_sizes sizes;
    if (syscall(SYS_seccomp, SECCOMP_GET_NOTIF_SIZES, 0, &sizes) != 0)
        return false;
    errno = EOVERFLOW;
    return max_u64(sizes.seccomp_notif, sizes.seccomp_notif_resp) <= sizeof(union message);
}

bool notifications_receive(int listener, struct seccomp_notif *raw)
{
    union message message = {{0}};
    if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &message) != 0)
        return false;
    *raw = message.raw;
    return true;
}

static int unpack_socketcall(struct notification *notification)
{
    uint32_t packed[COUNT_OF(notification->argument)] = {0};
    unsigned count = 0;
    notification->kind = call_identify_socketcall(notification->argument[0], &count);
    int result =
        notification_read(notification, notification->argument[1], packed, count * sizeof *packed);
    for (size_t i = 0; i < COUNT_OF(packed); i++)
        notification->argument[i] = packed[i];
    return result;
}

int notification_begin(struct notification *notification, int listener,
                       const struct seccomp_notif *raw)
{
    const struct seccomp_data *data = &raw->data;
    *notification = (struct notification){.listener = listener,
                                          .id = raw->id,
                                          .thread = (pid_t)raw->pid,
                                          .abi = abis,
                                          .socket = -1,
                                          .raw = *raw};
    notification->kind = call_identify(data->arch, data->nr, &notification->abi);
    for (size_t i = 0; i < COUNT_OF(notification->argument); i++)
        notification->argument[i] =
            notification->abi->narrow ? (uint32_t)data->args[i] : data->args[i];
    return notification->kind == CALL_SOCKETCALL ? unpack_socketcall(notification) : 0;
}

bool notification_is_waiting(const struct notification *notification)
{
    return ioctl(notification->listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &notification->id) == 0;
}

static int confirm_opened(const struct notification *notification, int *fd)
{
    int error = *fd >= 0 ? 0 : errno;
    if (!notification_is_waiting(notification)) {
        close_and_clear(fd);
        return -ESRCH;
    }
    bool is_hidden = error == EPERM || error == EACCES || error == ENOENT || error == ESRCH;
    return is_hidden ? CALL_IS_HIDDEN : -error;
}

int notification_open_socket(struct notification *notification)
{
    int fd = (int)notification->argument[0];
    notification->socket = caller_copy_fd(notification->thread, fd);
    if (notification->socket < 0 && errno != EMFILE) {
        notification->socket = socket_fetch_collect(notification);
        if (notification->socket < 0) {
            int result = socket_fetch_begin(notification);
            return notification_is_waiting(notification) ? result : -ESRCH;
        }
        if (socket_kind(notification->socket) == SOCKET_UDP)
            caller_keep_copy(notification->thread, fd, notification->socket);
    }
    int result = confirm_opened(notification, &notification->socket);
    if (result != 0)
        return result;
    // While the call was blocked, another thread may have closed the socket and reused its number.
    uint64_t cookie = socket_cookie(notification->socket);
    if (notification->cookie != 0 && notification->cookie != cookie)
        return -EBADF;
    notification->cookie = cookie;
    return 0;
}

int notification_read(struct notification *notification, uint64_t pointer, void *data, size_t size)
{
    ssize_t got = process_read_memory(notification->thread, pointer, data, size);
    if (!notification_is_waiting(notification))
        return -ESRCH;
    if (got < 0)
        return CALL_IS_HIDDEN;
    return got == (ssize_t)size ? 0 : -EFAULT;
}

static void deliver(void *context)
{
    struct delivery *delivery = context;
    int memory = process_open(delivery->notification->thread, "mem", O_RDWR);
    delivery->result = confirm_opened(delivery->notification, &memory);
    for (size_t i = 0; i < COUNT_OF(delivery->part) && delivery->result == 0; i++) {
        if (!process_write_memory_by(memory, delivery->part[i].pointer, delivery->part[i].data,
                                     delivery->part[i].size))
            delivery->result = -EFAULT;
    }
    close_and_clear(&memory);
}

// A thread that restarts its calls cannot get past this one without the relay, and is not held.
int notification_write(struct notification *notification, uint64_t pointer, const void *data,
                       size_t size, uint64_t size_pointer, socklen_t full_size)
{
    struct delivery delivery = {
        notification, {{pointer, data, size}, {size_pointer, &full_size, sizeof full_size}}, 0};
    if (caller_is_go(notification->thread))
        deliver(&delivery);
    else
        signal_hold_run(notification->thread, deliver, &delivery);
    return delivery.result;
}

int notification_read_address(struct notification *notification, uint64_t pointer, int size,
                              union address *address)
{
    memset(address, 0, sizeof *address);
    if (size < (int)sizeof(sa_family_t) || size > (int)sizeof(struct sockaddr_storage))
        return -EINVAL;
    return notification_read(notification, pointer, address, min_u64(size, sizeof *address));
}

int notification_write_address(struct notification *notification, uint64_t pointer,
                               uint64_t size_pointer, const union address *address)
{
    socklen_t size = address_size(address);
    int room = 0;
    int result = notification_read(notification, size_pointer, &room, sizeof room);
    if (result != 0 || room < 0)
        return result != 0 ? result : -EINVAL;
    return notification_write(notification, pointer, address, min_u64(room, size), size_pointer,
                              size);
}

static int add_fd(const struct notification *notification, int fd, int number, uint32_t flags,
                  bool close_on_exec)
{
    struct seccomp_notif_addfd request = {.id = notification->id,
                                          .flags =
                                              flags | (number >= 0 ? SECCOMP_ADDFD_FLAG_SETFD : 0),
                                          .srcfd = fd,
                                          .newfd = number >= 0 ? number : 0,
                                          .newfd_flags = close_on_exec ? O_CLOEXEC : 0};
    int given = ioctl(notification->listener, SECCOMP_IOCTL_NOTIF_ADDFD, &request);
    return given >= 0 ? given : -errno;
}

int notification_answer_with_fd_at(const struct notification *notification, int fd, int number,
                                   bool close_on_exec)
{
    return add_fd(notification, fd, number, SECCOMP_ADDFD_FLAG_SEND, close_on_exec);
}

int notification_answer_with_fd(const struct notification *notification, int fd, bool close_on_exec)
{
    return notification_answer_with_fd_at(notification, fd, -1, close_on_exec);
}

int notification_add_fd(const struct notification *notification, int fd)
{
    return add_fd(notification, fd, -1, 0, true);
}

int notification_replace_fd(const struct notification *notification, int fd, int number,
                            bool close_on_exec)
{
    return add_fd(notification, fd, number, 0, close_on_exec);
}

void notification_release(struct notification *notification)
{
    close_and_clear(&notification->socket);
}

void notification_answer(struct notification *notification, int result)
{
    union message message = {{0}};
    notification_release(notification);
    if (result == CALL_IS_BLOCKED || result == CALL_IS_ANSWERED)
        return;
    message.response.id = notification->id;
    if (result == CALL_PROCEEDS)
        message.response.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
    else if (result < 0)
        message.response.error = result;
    else
        message.response.val = result;
    if (ioctl(notification->listener, SECCOMP_IOCTL_NOTIF_SEND, &message) != 0 &&
        notification->if_unheard)
        notification->if_unheard(notification->cookie);
}

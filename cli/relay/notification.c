// Addresses are offsets into /proc/PID/mem, also where the launcher has 32 bits.
#undef _FILE_OFFSET_BITS
#define _FILE_OFFSET_BITS 64

#include "cli/relay/notification.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cli/relay/process.h"
#include "core/base/base.h"

#ifndef SECCOMP_IOCTL_NOTIF_SET_FLAGS
#define SECCOMP_IOCTL_NOTIF_SET_FLAGS SECCOMP_IOW(4, __u64)
#define SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP 1UL
#endif

// A later kernel's messages may be longer than the headers say.
union message {
    char room[512];
    struct seccomp_notif notification;
    struct seccomp_notif_resp response;
};

static int listener = -1;

bool calls_open(int fd)
{
    struct seccomp_notif_sizes sizes;
    listener = fd;
    // Since Linux 6.6, caller and relay can hand the processor straight to each other.
    ioctl(listener, SECCOMP_IOCTL_NOTIF_SET_FLAGS, SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP);
    if (syscall(SYS_seccomp, SECCOMP_GET_NOTIF_SIZES, 0, &sizes) != 0)
        return false;
    errno = EOVERFLOW;
    return max_u64(sizes.seccomp_notif, sizes.seccomp_notif_resp) <= sizeof(union message);
}

int calls_listener(void)
{
    return listener;
}

bool calls_receive(struct seccomp_notif *notification)
{
    union message message = {{0}};
    if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &message) != 0)
        return false;
    *notification = message.notification;
    return true;
}

static int unpack_socketcall(struct call *call)
{
    uint32_t packed[COUNT_OF(call->argument)] = {0};
    unsigned count = 0;
    call->kind = filter_identify_socketcall(call->argument[0], &count);
    int result = call_read(call, call->argument[1], packed, count * sizeof *packed);
    for (size_t i = 0; i < COUNT_OF(packed); i++)
        call->argument[i] = packed[i];
    return result;
}

int call_begin(struct call *call, const struct seccomp_notif *notification)
{
    const struct seccomp_data *data = &notification->data;
    *call = (struct call){
        .id = notification->id, .thread = (pid_t)notification->pid, .socket = -1, .memory = -1};
    call->kind = filter_identify(data->arch, data->nr, &call->narrow);
    for (size_t i = 0; i < COUNT_OF(call->argument); i++)
        call->argument[i] = call->narrow ? (uint32_t)data->args[i] : data->args[i];
    return call->kind == CALL_SOCKETCALL ? unpack_socketcall(call) : 0;
}

bool call_is_waiting(const struct call *call)
{
    return ioctl(listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &call->id) == 0;
}

static int confirm_opened(const struct call *call, int *fd)
{
    int error = *fd >= 0 ? 0 : errno;
    if (!call_is_waiting(call)) {
        close_and_clear(fd);
        return -ESRCH;
    }
    bool is_hidden = error == EPERM || error == EACCES || error == ENOENT || error == ESRCH;
    return is_hidden ? CALL_IS_HIDDEN : -error;
}

int call_open_socket(struct call *call)
{
    call->socket = process_copy_fd(call->thread, (int)call->argument[0]);
    int result = confirm_opened(call, &call->socket);
    if (result != 0)
        return result;
    // While the call was parked, another thread may have closed the socket and reused its number.
    uint64_t cookie = socket_cookie(call->socket);
    if (call->cookie != 0 && call->cookie != cookie)
        return -EBADF;
    call->cookie = cookie;
    return 0;
}

// The descriptor stays with the address space that it was opened on, whatever becomes of the
// thread's number.
static int open_memory(struct call *call)
{
    if (call->memory >= 0)
        return 0;
    call->memory = process_open(call->thread, "mem", O_RDWR);
    return confirm_opened(call, &call->memory);
}

// AArch64 ignores a pointer's top byte, where allocators keep tags.
static off_t offset_of(uint64_t pointer)
{
#ifdef __aarch64__
    pointer &= UINT64_MAX >> 8;
#endif
    return (off_t)pointer;
}

int call_read(struct call *call, uint64_t pointer, void *data, size_t size)
{
    int result = open_memory(call);
    if (result != 0 || size == 0)
        return result;
    ssize_t got = pread(call->memory, data, size, offset_of(pointer));
    if (!call_is_waiting(call))
        return -ESRCH;
    return got == (ssize_t)size ? 0 : -EFAULT;
}

int call_write(struct call *call, uint64_t pointer, const void *data, size_t size)
{
    int result = open_memory(call);
    if (result != 0 || size == 0)
        return result;
    return pwrite(call->memory, data, size, offset_of(pointer)) == (ssize_t)size ? 0 : -EFAULT;
}

int call_read_address(struct call *call, uint64_t pointer, int size, union address *address)
{
    memset(address, 0, sizeof *address);
    if (size < (int)sizeof(sa_family_t) || size > (int)sizeof(struct sockaddr_storage))
        return -EINVAL;
    return call_read(call, pointer, address, min_u64(size, sizeof *address));
}

int call_write_address(struct call *call, uint64_t pointer, uint64_t size_pointer,
                       const union address *address)
{
    socklen_t size = address_size(address);
    int room = 0;
    int result = call_read(call, size_pointer, &room, sizeof room);
    if (result == 0)
        result = room < 0 ? -EINVAL : call_write(call, pointer, address, min_u64(room, size));
    return result != 0 ? result : call_write(call, size_pointer, &size, sizeof size);
}

int call_give_fd(const struct call *call, int fd, bool close_on_exec)
{
    struct seccomp_notif_addfd request = {
        .id = call->id, .srcfd = fd, .newfd_flags = close_on_exec ? O_CLOEXEC : 0};
    int number = ioctl(listener, SECCOMP_IOCTL_NOTIF_ADDFD, &request);
    return number >= 0 ? number : -errno;
}

void call_release(struct call *call)
{
    close_and_clear(&call->socket);
    close_and_clear(&call->memory);
}

// It fails only if the thread was killed, and then nobody needs the answer.
void call_answer(struct call *call, int result)
{
    union message message = {{0}};
    call_release(call);
    if (result == CALL_IS_PARKED)
        return;
    message.response.id = call->id;
    if (result == CALL_PROCEEDS)
        message.response.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
    else if (result < 0)
        message.response.error = result;
    else
        message.response.val = result;
    ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &message);
}

// An allocator that calls hooked functions while it holds its lock, as profilers and allocators
// that read /proc do. It aborts if one of them allocates in turn.
//
// With ALLOCATOR_REPORTS set, it also sends a report of each large block over the network.
#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#define EXPORT __attribute__((visibility("default")))
#define REPORT_BYTES 30000

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size);

static _Thread_local __attribute__((tls_model("initial-exec"))) volatile bool locked;

static void use_files(void)
{
    char byte = 0;
    int unread = 0;
    int fd = open("/dev/zero", O_RDWR);
    int copy = dup(fd);
    if (read(fd, &byte, 1) != 1 || write(copy, &byte, 1) != 1 || fcntl(fd, F_GETFL) < 0 ||
        poll(&(struct pollfd){fd, POLLIN, 0}, 1, 0) != 1 || syscall(SYS_read, fd, &byte, 1) != 1 ||
        select(0, NULL, NULL, NULL, &(struct timeval){0}) != 0)
        abort();
    ioctl(fd, FIONREAD, &unread);
    sigaction(SIGPROF, NULL, &(struct sigaction){0});
    close(copy);
    close(fd);
}

// To a socket's own address, where it is dropped unread.
static void report(size_t bytes)
{
    static const char text[REPORT_BYTES];
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t length = sizeof address;
    int fd = socket(AF_INET, SOCK_DGRAM, 0);
    if (bind(fd, (struct sockaddr *)&address, length) != 0 ||
        getsockname(fd, (struct sockaddr *)&address, &length) != 0 ||
        sendto(fd, text, bytes, 0, (struct sockaddr *)&address, length) != (ssize_t)bytes)
        abort();
    close(fd);
}

static void account(size_t size)
{
    if (locked)
        abort();
    locked = true;
    use_files();
    report(size > REPORT_BYTES && getenv("ALLOCATOR_REPORTS") ? REPORT_BYTES : 1);
    locked = false;
}

EXPORT void *malloc(size_t size)
{
    account(size);
    return __libc_malloc(size);
}

EXPORT void *calloc(size_t count, size_t size)
{
    account(count * size);
    return __libc_calloc(count, size);
}

EXPORT void *realloc(void *block, size_t size)
{
    account(size);
    return __libc_realloc(block, size);
}

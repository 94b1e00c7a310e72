// libbwthrottle-restart.so, for dynamically linked programs under the relay.
//
// A signal withdraws a call that waits for the relay. Unless its handler has SA_RESTART, the call
// then fails with EINTR, even one that could never fail so: Python, for one, takes that from a
// connect to mean that it has begun. No supervisor can prevent this, so here such calls are made
// again. The relay does all the limiting. closing.h and ending.c have the library's other jobs.
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdbool.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cli/restart/closing.h"
#include "cli/restart/next.h"
#include "cli/sys/clock.h"

// glibc's prototypes take a union of all the address types.
#ifdef __GLIBC__
#define ADDRESS_IN __CONST_SOCKADDR_ARG
#define ADDRESS_OUT __SOCKADDR_ARG
#else
#define ADDRESS_IN const struct sockaddr *
#define ADDRESS_OUT struct sockaddr *
#endif

// A signal this early might as well have come before the call.
#define AT_ONCE_NS (10 * NS_PER_MS)

EXPORTED int socket(int family, int type,
                    int protocol){RETURN_UNINTERRUPTED(NEXT(socket)(family, type, protocol), true)}

EXPORTED int bind(int fd, ADDRESS_IN address,
                  socklen_t size){RETURN_UNINTERRUPTED(NEXT(bind)(fd, address, size), true)}

EXPORTED int getsockname(int fd, ADDRESS_OUT address, socklen_t *size){
    RETURN_UNINTERRUPTED(NEXT(getsockname)(fd, address, size), true)}

EXPORTED int getpeername(int fd, ADDRESS_OUT address, socklen_t *size){
    RETURN_UNINTERRUPTED(NEXT(getpeername)(fd, address, size), true)}

EXPORTED int setsockopt(int fd, int level, int name, const void *value, socklen_t size){
    RETURN_UNINTERRUPTED(NEXT(setsockopt)(fd, level, name, value, size), true)}

EXPORTED int getsockopt(int fd, int level, int name, void *value, socklen_t *size){
    RETURN_UNINTERRUPTED(NEXT(getsockopt)(fd, level, name, value, size), true)}

EXPORTED int epoll_create(int size)
{
    closing_note_epoll_set();
    RETURN_UNINTERRUPTED(NEXT(epoll_create)(size), true)
}

EXPORTED int epoll_create1(int flags)
{
    closing_note_epoll_set();
    RETURN_UNINTERRUPTED(NEXT(epoll_create1)(flags), true)
}

static bool never_waits(int fd)
{
    return syscall(SYS_fcntl, fd, F_GETFL) & O_NONBLOCK;
}

// A TCP connect that a signal interrupts goes on in the background.
static bool connect_never_began(int fd, int64_t called_ns)
{
    uint8_t state = 0; // the first field of struct tcp_info
    socklen_t size = sizeof state;
    if (never_waits(fd))
        return true;
    if (getsockopt(fd, IPPROTO_TCP, TCP_INFO, &state, &size) == 0)
        return state == TCP_CLOSE;
    return clock_now_ns() - called_ns < AT_ONCE_NS;
}

EXPORTED int connect(int fd, ADDRESS_IN address, socklen_t size)
{
    int64_t called_ns = clock_now_ns();
    closing_note_socket(fd);
    RETURN_UNINTERRUPTED(NEXT(connect)(fd, address, size), connect_never_began(fd, called_ns))
}

static bool accept_would_not_wait(int fd)
{
    return never_waits(fd) || poll(&(struct pollfd){fd, POLLIN, 0}, 1, 0) == 1;
}

static int noted(int fd)
{
    closing_note_socket(fd);
    return fd;
}

EXPORTED int accept(int fd, ADDRESS_OUT address, socklen_t *size){
    RETURN_UNINTERRUPTED(noted(NEXT(accept)(fd, address, size)), accept_would_not_wait(fd))}

EXPORTED int accept4(int fd, ADDRESS_OUT address, socklen_t *size, int flags)
{
    RETURN_UNINTERRUPTED(noted(NEXT(accept4)(fd, address, size, flags)), accept_would_not_wait(fd))
}

// Without this, a program built with ASan refuses to start behind a preloaded library.
const char *__asan_default_options(void);
EXPORTED const char *__asan_default_options(void)
{
    return "verify_asan_link_order=0";
}

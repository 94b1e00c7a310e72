// inline_calls wait|read PORT: downloads to stdout, and makes that one call by an instruction of
// its own, as Bun and rustix do. With "wait", it ends by printing its processor time in ms to
// stderr.
#include <err.h>
#include <errno.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static long own_call(long number, long a, long b, long c, long d)
{
#if defined(__x86_64__)
    register long r10 __asm__("r10") = d;
    register long r8 __asm__("r8") = 0;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8)
                     : "rcx", "r11", "memory");
    return number;
#elif defined(__aarch64__)
    register long x8 __asm__("x8") = number;
    register long x0 __asm__("x0") = a;
    register long x1 __asm__("x1") = b;
    register long x2 __asm__("x2") = c;
    register long x3 __asm__("x3") = d;
    register long x4 __asm__("x4") = 0;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4) : "memory");
    return x0;
#else
    (void)number, (void)a, (void)b, (void)c, (void)d;
    errx(77, "there is no inline call for this architecture");
#endif
}

int main(int argc, char **argv)
{
    static char buffer[16384];
    if (argc != 3)
        errx(2, "usage: inline_calls wait|read PORT");
    int waits = strcmp(argv[1], "wait") == 0;
    struct sockaddr_in address = {
        AF_INET, htons(strtol(argv[2], NULL, 10)), {htonl(INADDR_LOOPBACK)}, {0}};
    struct epoll_event event = {.events = EPOLLIN};
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    int set = epoll_create1(0);
    if (connect(fd, (struct sockaddr *)&address, sizeof address) != 0 ||
        epoll_ctl(set, EPOLL_CTL_ADD, fd, &event) != 0)
        err(1, "connect");
    for (long got = 1; got != 0;) {
        if (waits)
            own_call(SYS_epoll_pwait, set, (long)&event, 1, -1);
        got = waits ? recv(fd, buffer, sizeof buffer, MSG_DONTWAIT)
                    : own_call(SYS_read, fd, (long)buffer, sizeof buffer, 0);
        if (got < 0 ? errno != EAGAIN : write(STDOUT_FILENO, buffer, got) != got)
            err(1, "copying");
    }
    if (waits)
        fprintf(stderr, "%ld\n", (long)(clock() / (CLOCKS_PER_SEC / 1000)));
    return 0;
}

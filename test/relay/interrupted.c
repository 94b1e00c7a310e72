// A program whose handler lacks SA_RESTART, under a timer. It makes calls that never wait,
// starts itself afresh COUNT times, and ends with 7.
//
//   interrupted COUNT
#include <err.h>
#include <errno.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define STATUS 7
#define ROUNDS 20
#define GAP_NS 150000

static void on_signal(int number)
{
    (void)number;
}

// An exec deletes the timer, and the next program ignores this signal until it has a handler.
static void start_signals(void)
{
    timer_t timer;
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = on_signal}, NULL);
    if (timer_create(CLOCK_MONOTONIC,
                     &(struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGCHLD},
                     &timer) != 0 ||
        timer_settime(timer, 0, &(struct itimerspec){{0, 5 * GAP_NS}, {0, GAP_NS}}, NULL) != 0)
        err(1, "timer");
}

static int checked(int result, const char *call)
{
    if (result < 0)
        err(1, "%s", call);
    return result;
}

static void make_calls(void)
{
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {0}};
    socklen_t size = sizeof address;
    int fd = checked(socket(AF_INET, SOCK_DGRAM, 0), "socket");
    checked(bind(fd, (struct sockaddr *)&address, size), "bind");
    checked(getsockname(fd, (struct sockaddr *)&address, &size), "getsockname");
    if (getpeername(fd, (struct sockaddr *)&address, &size) != -1 || errno != ENOTCONN)
        err(1, "getpeername");
    close(checked(dup(fd), "dup"));
    close(checked(epoll_create1(0), "epoll_create1"));
    close(fd);
}

// As _exit is laid out in the glibc of Debian 13, whatever libc this is built with. Only in
// a static program is it among libc's own code.
static _Noreturn void end_as_new_glibc(int status)
{
#ifdef __x86_64__
    if (getauxval(AT_BASE) == 0)
        __asm__ volatile("mov $231, %%edx; jmp 2f; 1: hlt; 2: mov %%edx, %%eax; syscall;"
                         "cmp $-4096, %%rax; jbe 1b; neg %%eax; jmp 1b" ::"D"(status));
#endif
    _exit(status);
}

int main(int argc, char **argv)
{
    char next[24];
    long count = argc > 1 ? strtol(argv[1], NULL, 10) : 0;
    syscall(SYS_set_tid_address, NULL); // again, as after a stop at that moment
    start_signals();
    for (int round = 0; round < ROUNDS && count % 2 == 1; round++)
        make_calls();
    if (count == 0)
        end_as_new_glibc(STATUS);
    snprintf(next, sizeof next, "%ld", count - 1);
    execl(argv[0], argv[0], next, NULL);
    err(1, "exec");
}

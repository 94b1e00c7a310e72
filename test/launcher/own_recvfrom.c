// own_recvfrom PORT: downloads to stdout by a system call instruction with a constant number.
#include <netinet/in.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifdef PADDING
__asm__(".pushsection .text\n.zero " PADDING "\n.popsection");
#endif

static long receive(long fd, char *buffer, long size)
{
#if defined(__x86_64__)
    long result;
    __asm__ volatile("xor %%r10d, %%r10d; xor %%r8d, %%r8d; mov %1, %%eax; syscall"
                     : "=&a"(result)
                     : "i"(SYS_recvfrom), "D"(fd), "S"(buffer), "d"(size)
                     : "rcx", "r8", "r10", "r11", "memory");
    return result;
#else
    register long x0 __asm__("x0") = fd;
    register char *x1 __asm__("x1") = buffer;
    register long x2 __asm__("x2") = size;
    __asm__ volatile("mov x3, 0; mov x4, 0; mov x8, %1; svc 0"
                     : "+r"(x0)
                     : "i"(SYS_recvfrom), "r"(x1), "r"(x2)
                     : "x3", "x4", "x8", "memory");
    return x0;
#endif
}

int main(int argc, char **argv)
{
    static char buffer[16384];
    struct sockaddr_in address = {
        AF_INET, htons(strtol(argv[argc - 1], NULL, 10)), {htonl(INADDR_LOOPBACK)}, {0}};
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    if (connect(fd, (struct sockaddr *)&address, sizeof address) != 0)
        return 1;
    for (long got; (got = receive(fd, buffer, sizeof buffer)) != 0;) {
        if (got < 0 || write(STDOUT_FILENO, buffer, got) != got)
            return 1;
    }
    return 0;
}

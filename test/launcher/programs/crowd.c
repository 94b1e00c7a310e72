// crowd PROCESSES MILLISECONDS: forks processes that each send as fast as they may to a loopback
// socket that nobody reads. Prints bytes per second: in all, of the slowest, and of the fastest.
#include <arpa/inet.h>
#include <err.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define PROCESSES_MAX 1024
#define WARM_UP_MS 500

static _Noreturn void send_for_ever(const struct sockaddr_in *address, _Atomic long *sent)
{
    static char datagram[500];
    int fd = socket(AF_INET, SOCK_DGRAM, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    while (sendto(fd, datagram, sizeof datagram, 0, address, sizeof *address) > 0)
        *sent += sizeof datagram;
    err(1, "sendto");
}

// Returns the time in seconds.
static double sample_after(long wait_ms, _Atomic long *sent, long *copy)
{
    struct timespec now = {wait_ms / 1000, wait_ms % 1000 * 1000000};
    nanosleep(&now, NULL);
    for (int i = 0; i < PROCESSES_MAX; i++)
        copy[i] = sent[i];
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

int main(int argc, char **argv)
{
    static long before[PROCESSES_MAX], after[PROCESSES_MAX];
    static pid_t children[PROCESSES_MAX];
    long count = argc == 3 ? strtol(argv[1], NULL, 10) : 0;
    if (count < 1 || count > PROCESSES_MAX)
        errx(2, "usage: crowd PROCESSES MILLISECONDS");
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    int sink = socket(AF_INET, SOCK_DGRAM, 0);
    _Atomic long *sent =
        mmap(NULL, sizeof before, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (sent == MAP_FAILED || bind(sink, &address, size) != 0 ||
        getsockname(sink, &address, &size) != 0)
        err(1, "setting up");
    for (int i = 0; i < count; i++) {
        children[i] = fork();
        if (children[i] < 0)
            err(1, "fork");
        if (children[i] == 0)
            send_for_ever(&address, &sent[i]);
    }

    double start_s = sample_after(WARM_UP_MS, sent, before);
    double seconds = sample_after(strtol(argv[2], NULL, 10), sent, after) - start_s;
    double total = 0, least = 1e18, most = 0;
    for (int i = 0; i < count; i++) {
        double rate = (double)(after[i] - before[i]) / seconds;
        total += rate;
        least = rate < least ? rate : least;
        most = rate > most ? rate : most;
        kill(children[i], SIGKILL);
    }
    while (wait(NULL) > 0)
        ;
    printf("%.0f %.0f %.0f\n", total, least, most);
}

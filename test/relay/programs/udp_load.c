// UDP loads for the relay's tests and benchmark, on loopback. Each measure prints one number.
//
//   udp_load peer RATE        prints its port, and sends RATE bytes a second to whoever last asked
//   udp_load CALL PORT MS     bytes a second that the call moves, over that time after a warm-up
//   udp_load storm COUNT      bytes sent to itself and received in order, by each call in turn,
//                             under a storm of signals that restart no call
//   udp_load cost WHAT        ns for a call that moves next to nothing: file, tcp or udp
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#define NS_PER_MS INT64_C(1000000)
#define NS_PER_S (1000 * NS_PER_MS)
#define WARM_UP_NS (200 * NS_PER_MS)
#define DATAGRAM_BYTES 1200
#define BATCH 8
#define STORM_US 150
#define EASINGS_MAX 12

enum call {
    WRITE,
    WRITEV,
    SEND,
    SENDTO,
    SENDMSG,
    SENDMMSG,
    READ,
    READV,
    RECV,
    RECVFROM,
    RECVMSG,
    RECVMMSG,
    CALLS,
};

static const char *const names[CALLS] = {"write",   "writev",   "send",    "sendto",
                                         "sendmsg", "sendmmsg", "read",    "readv",
                                         "recv",    "recvfrom", "recvmsg", "recvmmsg"};

static union {
    int64_t number;
    char bytes[DATAGRAM_BYTES];
} datagrams[BATCH];
static struct iovec parts[BATCH][2];
static struct mmsghdr messages[BATCH];
static struct sockaddr_in address = {.sin_family = AF_INET};

static volatile sig_atomic_t signals_since_progress;

static int64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * NS_PER_S + now.tv_nsec;
}

static int open_socket(bool binds)
{
    socklen_t size = sizeof address;
    struct sockaddr *name = (struct sockaddr *)&address;
    int fd = socket(AF_INET, SOCK_DGRAM, 0);
    if (fd < 0 ||
        (binds ? bind(fd, name, size) || getsockname(fd, name, &size) : connect(fd, name, size)))
        err(1, "socket");
    return fd;
}

static ssize_t total(int count)
{
    ssize_t bytes = count < 0 ? -1 : 0;
    for (int i = 0; i < count; i++)
        bytes += messages[i].msg_len;
    return bytes;
}

static ssize_t make(enum call call, int fd)
{
    struct sockaddr_in sender;
    switch (call) {
    case WRITE:
        return write(fd, datagrams, DATAGRAM_BYTES);
    case WRITEV:
        return writev(fd, parts[0], 2);
    case SEND:
        return send(fd, datagrams, DATAGRAM_BYTES, 0);
    case SENDTO:
        return sendto(fd, datagrams, DATAGRAM_BYTES, 0, (struct sockaddr *)&address,
                      sizeof address);
    case SENDMSG:
        return sendmsg(fd, &messages[0].msg_hdr, 0);
    case SENDMMSG:
        return total(sendmmsg(fd, messages, BATCH, 0));
    case READ:
        return read(fd, datagrams, DATAGRAM_BYTES);
    case READV:
        return readv(fd, parts[0], 2);
    case RECV:
        return recv(fd, datagrams, DATAGRAM_BYTES, 0);
    case RECVFROM:
        return recvfrom(fd, datagrams, DATAGRAM_BYTES, 0, (struct sockaddr *)&sender,
                        &(socklen_t){sizeof sender});
    case RECVMSG:
        return recvmsg(fd, &messages[0].msg_hdr, 0);
    default:
        return total(recvmmsg(fd, messages, BATCH, MSG_WAITFORONE, NULL));
    }
}

// Returns how many datagrams moved.
static int move(enum call call, int fd)
{
    ssize_t bytes;
    while ((bytes = make(call, fd)) < 0 && errno == EINTR)
        continue;
    if (bytes <= 0 || bytes % DATAGRAM_BYTES != 0)
        err(1, "%s gave %zd", names[call], bytes);
    signals_since_progress = 0;
    return (int)(bytes / DATAGRAM_BYTES);
}

// One byte asks for datagrams, and two for an end to them.
static _Noreturn void be_peer(int64_t rate)
{
    int fd = open_socket(true);
    int64_t due_ns = 0;
    dprintf(STDOUT_FILENO, "%d\n", ntohs(address.sin_port));
    for (bool floods = false;;) {
        if (poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, floods ? 1 : -1) == 1) {
            floods = recvfrom(fd, datagrams, DATAGRAM_BYTES, 0, (struct sockaddr *)&address,
                              &(socklen_t){sizeof address}) == 1;
            due_ns = now_ns();
        }
        for (; floods && due_ns < now_ns(); due_ns += DATAGRAM_BYTES * NS_PER_S / rate)
            make(SENDTO, fd);
    }
}

// From the end of one call to the end of another, so that neither counts in part.
static int64_t measure_rate(enum call call, int64_t duration_ns)
{
    int fd = open_socket(false);
    if (call >= READ)
        send(fd, "?", 1, 0);
    for (int64_t warm_ns = now_ns() + WARM_UP_NS; now_ns() < warm_ns;)
        move(call, fd);
    int64_t start_ns = now_ns();
    int64_t count = 0;
    while (now_ns() - start_ns < duration_ns)
        count += move(call, fd);
    double seconds = (double)(now_ns() - start_ns) / NS_PER_S;
    send(fd, "no", 2, 0);
    return (int64_t)((double)count * DATAGRAM_BYTES / seconds);
}

// The storm eases while no call gets through, for the sake of a slow machine.
static void plan_signal(int number)
{
    (void)number;
    int eased = signals_since_progress < EASINGS_MAX ? signals_since_progress++ : EASINGS_MAX;
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = STORM_US << eased}, NULL);
}

static int64_t weather_storm(int64_t count)
{
    int receiver = open_socket(true);
    int sender = open_socket(false);
    int64_t sent = 0;
    int64_t received = 0;
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = plan_signal}, NULL);
    plan_signal(SIGALRM);
    for (int turn = 0; sent < count; turn++) {
        for (int i = 0; i < BATCH; i++)
            datagrams[i].number = sent + i;
        sent += move(turn % READ, sender);
        while (received < sent) {
            int got = move(READ + turn / READ % READ, receiver);
            for (int i = 0; i < got; i++, received++) {
                if (datagrams[i].number != received)
                    errx(1, "datagram %" PRId64 " came for %" PRId64, datagrams[i].number,
                         received);
            }
        }
    }
    signal(SIGALRM, SIG_IGN);
    if (recv(receiver, datagrams, 1, MSG_DONTWAIT) >= 0)
        errx(1, "a datagram came twice");
    return sent * DATAGRAM_BYTES;
}

// The best of several rounds.
static int64_t measure_cost(const char *what)
{
    enum {
        ROUNDS = 30,
        ROUND_CALLS = 5000
    };
    bool is_file = strcmp(what, "file") == 0;
    int fd = is_file ? open("/dev/zero", O_RDONLY)
                     : socket(AF_INET, strcmp(what, "tcp") == 0 ? SOCK_STREAM : SOCK_DGRAM, 0);
    int64_t best_ns = INT64_MAX;
    for (int round = 0; round < ROUNDS; round++) {
        int64_t start_ns = now_ns();
        for (int i = 0; i < ROUND_CALLS; i++) {
            if ((is_file ? read(fd, datagrams, 1)
                         : recvmsg(fd, &messages[0].msg_hdr, MSG_DONTWAIT)) < 0 &&
                errno != EAGAIN && errno != ENOTCONN)
                err(1, "%s", what);
        }
        int64_t took_ns = now_ns() - start_ns;
        best_ns = took_ns < best_ns ? took_ns : best_ns;
    }
    return best_ns / ROUND_CALLS;
}

static int64_t run(int argc, char **argv)
{
    if (argc == 3 && strcmp(argv[1], "peer") == 0)
        be_peer(strtoll(argv[2], NULL, 10));
    if (argc == 3 && strcmp(argv[1], "storm") == 0)
        return weather_storm(strtoll(argv[2], NULL, 10));
    if (argc == 3 && strcmp(argv[1], "cost") == 0)
        return measure_cost(argv[2]);
    for (int call = 0; argc == 4 && call < CALLS; call++) {
        address.sin_port = htons(strtol(argv[2], NULL, 10));
        if (strcmp(argv[1], names[call]) == 0)
            return measure_rate(call, strtoll(argv[3], NULL, 10) * NS_PER_MS);
    }
    errx(2, "usage: see the top of udp_load.c");
}

int main(int argc, char **argv)
{
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    for (int i = 0; i < BATCH; i++) {
        parts[i][0] = (struct iovec){datagrams[i].bytes, 100};
        parts[i][1] = (struct iovec){datagrams[i].bytes + 100, DATAGRAM_BYTES - 100};
        messages[i].msg_hdr = (struct msghdr){.msg_iov = parts[i], .msg_iovlen = 2};
    }
    printf("%" PRId64 "\n", run(argc, argv));
    return 0;
}

// A long path for kernels without netem: delay MILLISECONDS
//
// It makes the tun devices "near" and "far", and passes each packet from one to the other after
// that time. It ends with its standard input.
#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <poll.h>
#include <sys/ioctl.h>

#include "scripts/bench/common.h"

#define PACKETS_MAX 16384
#define MTU 1500

static struct line {
    int from, to;
    size_t head, tail;
    struct packet {
        int64_t due_ns;
        size_t size;
        char bytes[MTU];
    } packets[PACKETS_MAX];
} lines[2];

static int open_tun(const char *name)
{
    struct ifreq request = {.ifr_flags = IFF_TUN | IFF_NO_PI};
    snprintf(request.ifr_name, sizeof request.ifr_name, "%s", name);
    int fd = MUST(open("/dev/net/tun", O_RDWR | O_NONBLOCK));
    MUST(ioctl(fd, TUNSETIFF, &request));
    return fd;
}

static void take_in(struct line *line, int64_t delay_ns)
{
    while (line->tail - line->head < PACKETS_MAX) {
        struct packet *packet = &line->packets[line->tail % PACKETS_MAX];
        ssize_t size = read(line->from, packet->bytes, MTU);
        if (size <= 0)
            return;
        packet->size = size;
        packet->due_ns = now_ns() + delay_ns;
        line->tail++;
    }
}

// Returns how long the next packet has to wait.
static int64_t let_out(struct line *line)
{
    for (; line->head != line->tail; line->head++) {
        const struct packet *packet = &line->packets[line->head % PACKETS_MAX];
        int64_t wait_ns = packet->due_ns - now_ns();
        if (wait_ns > 0)
            return wait_ns;
        // A device that is still down refuses packets.
        if (write(line->to, packet->bytes, packet->size) < 0 && errno != EIO)
            err(1, "write");
    }
    return NS_PER_S;
}

int main(int argc, char **argv)
{
    if (argc != 2)
        errx(2, "usage: delay MILLISECONDS");
    int64_t delay_ns = number(argv[1]) * NS_PER_MS;
    lines[0].from = lines[1].to = open_tun("near");
    lines[1].from = lines[0].to = open_tun("far");
    puts("ready");
    fflush(stdout);

    struct pollfd polled[] = {
        {STDIN_FILENO, POLLIN, 0}, {lines[0].from, POLLIN, 0}, {lines[1].from, POLLIN, 0}};
    while (!polled[0].revents) {
        take_in(&lines[0], delay_ns);
        take_in(&lines[1], delay_ns);
        int64_t wait_ns = min_i64(let_out(&lines[0]), let_out(&lines[1]));
        struct timespec timeout = {wait_ns / NS_PER_S, wait_ns % NS_PER_S};
        MUST(ppoll(polled, COUNT_OF(polled), &timeout, NULL));
    }
    return 0;
}

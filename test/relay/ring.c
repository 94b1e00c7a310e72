// ring PORT: copies what a loopback port sends to stdout, through io_uring if it can have a ring.
#include <arpa/inet.h>
#include <err.h>
#include <liburing.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static char buffer[1 << 16];

static ssize_t receive(struct io_uring *ring, int fd)
{
    struct io_uring_cqe *completion;
    io_uring_prep_recv(io_uring_get_sqe(ring), fd, buffer, sizeof buffer, 0);
    if (io_uring_submit(ring) != 1 || io_uring_wait_cqe(ring, &completion) != 0)
        return -1;
    ssize_t result = completion->res;
    io_uring_cqe_seen(ring, completion);
    return result;
}

int main(int argc, char **argv)
{
    if (argc != 2)
        errx(2, "usage: ring PORT");
    struct sockaddr_in peer = {.sin_family = AF_INET,
                               .sin_port = htons(strtol(argv[1], NULL, 10)),
                               .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct io_uring ring;
    bool has_ring = io_uring_queue_init(4, &ring, 0) == 0;
    fputs(has_ring ? "with a ring\n" : "without a ring\n", stderr);

    int fd = socket(AF_INET, SOCK_STREAM, 0);
    if (connect(fd, (struct sockaddr *)&peer, sizeof peer) != 0)
        err(1, "connect");
    ssize_t got;
    while ((got = has_ring ? receive(&ring, fd) : read(fd, buffer, sizeof buffer)) > 0)
        fwrite(buffer, 1, got, stdout);
    return got != 0;
}

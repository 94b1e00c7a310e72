// download PORT: copies what a loopback server sends to stdout, from a poll loop. It needs libc
// alone, so it can be built for every target that the library supports.
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>

int main(int argc, char **argv)
{
    static char buffer[1 << 16];
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct pollfd server = {.fd = socket(AF_INET, SOCK_STREAM, 0), .events = POLLIN};

    if (argc != 2)
        errx(2, "usage: download PORT");
    address.sin_port = htons(strtoul(argv[1], NULL, 10));
    if (connect(server.fd, (struct sockaddr *)&address, sizeof address) != 0 ||
        fcntl(server.fd, F_SETFL, O_NONBLOCK) != 0)
        err(1, "connect");
    for (;;) {
        if (poll(&server, 1, 20000) != 1)
            errx(1, "the socket never became ready");
        ssize_t got = recv(server.fd, buffer, sizeof buffer, 0);
        if (got < 0)
            err(1, "recv");
        if (got == 0)
            return 0;
        fwrite(buffer, 1, got, stdout);
    }
}

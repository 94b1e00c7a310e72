// A loopback server for the tests and the demo. It prints its port, then serves until it is ended.
//
//   peer [-6] http DIRECTORY   GET sends a file; PUT and POST store one
//   peer [-6] source FILE      sends the file to each client, then closes
//   peer [-6] sink FILE        stores what a client sends, then closes; FILE appears when whole
//   peer [-6] echo             sends each client's bytes back
//   peer [-6] udp-echo         sends each datagram back
#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define UNTIL_END UINT64_MAX

static char buffer[1 << 16];

static void copy(int from, int to, uint64_t count)
{
    while (count > 0) {
        ssize_t got = read(from, buffer, count < sizeof buffer ? count : sizeof buffer);
        if (got <= 0)
            return;
        for (ssize_t done = 0, sent = 0; done < got; done += sent) {
            sent = write(to, buffer + done, got - done);
            if (sent < 0)
                return;
        }
        count -= got;
    }
}

static void serve_echo(int client, const char *path)
{
    (void)path;
    copy(client, client, UNTIL_END);
}

static void serve_source(int client, const char *path)
{
    int file = open(path, O_RDONLY);
    if (file < 0)
        err(1, "%s", path);
    copy(file, client, UNTIL_END);
    // Closing with unread input would reset the connection.
    shutdown(client, SHUT_WR);
    while (read(client, buffer, sizeof buffer) > 0)
        continue;
}

static void store(int client, const char *path, uint64_t count)
{
    char partial[PATH_MAX];
    struct stat status;
    bool is_device = stat(path, &status) == 0 && !S_ISREG(status.st_mode);

    snprintf(partial, sizeof partial, "%s.%d", path, (int)getpid());
    int file = open(is_device ? path : partial, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    if (file < 0)
        err(1, "%s", path);
    copy(client, file, count);
    if (!is_device && rename(partial, path) != 0)
        err(1, "%s", path);
}

static void serve_sink(int client, const char *path)
{
    store(client, path, UNTIL_END);
}

// Reads byte by byte, so that the body stays in the socket.
static bool read_head(int client, char *head, size_t size)
{
    for (size_t length = 1; length < size && read(client, head + length - 1, 1) == 1; length++) {
        head[length] = '\0';
        if (length >= 4 && strcmp(head + length - 4, "\r\n\r\n") == 0)
            return true;
    }
    return false;
}

static void respond(int client, const char *status, long long length)
{
    dprintf(client, "HTTP/1.1 %s\r\nContent-Length: %lld\r\nConnection: close\r\n\r\n", status,
            length);
}

static void serve_http(int client, const char *directory)
{
    static const char length_field[] = "\r\nContent-Length:";
    char head[4096];
    char method[8];
    char name[256];
    char path[PATH_MAX];
    struct stat status;

    if (!read_head(client, head, sizeof head) ||
        sscanf(head, "%7s /%255[^ ?]", method, name) != 2 || strstr(name, "..")) {
        respond(client, "400 Bad Request", 0);
        return;
    }
    snprintf(path, sizeof path, "%s/%s", directory, name);
    if (strcmp(method, "PUT") == 0 || strcmp(method, "POST") == 0) {
        const char *length = strcasestr(head, length_field);
        if (strcasestr(head, "\r\nExpect: 100-continue"))
            dprintf(client, "HTTP/1.1 100 Continue\r\n\r\n");
        store(client, path, length ? strtoull(length + strlen(length_field), NULL, 10) : 0);
        respond(client, "201 Created", 0);
    } else if (stat(path, &status) == 0) {
        respond(client, "200 OK", status.st_size);
        serve_source(client, path);
    } else {
        respond(client, "404 Not Found", 0);
    }
}

static int bind_loopback(bool ipv6, int type)
{
    struct sockaddr_in v4 = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct sockaddr_in6 v6 = {.sin6_family = AF_INET6, .sin6_addr = IN6ADDR_LOOPBACK_INIT};
    struct sockaddr *address = ipv6 ? (struct sockaddr *)&v6 : (struct sockaddr *)&v4;
    socklen_t length = ipv6 ? sizeof v6 : sizeof v4;
    int server = socket(address->sa_family, type, 0);

    if (server < 0 || bind(server, address, length) != 0 ||
        (type == SOCK_STREAM && listen(server, SOMAXCONN) != 0) ||
        getsockname(server, address, &length) != 0)
        err(1, "cannot listen on loopback");
    dprintf(STDOUT_FILENO, "%d\n", ntohs(ipv6 ? v6.sin6_port : v4.sin_port));
    return server;
}

static _Noreturn void echo_datagrams(int server)
{
    for (;;) {
        struct sockaddr_storage sender;
        socklen_t length = sizeof sender;
        ssize_t got =
            recvfrom(server, buffer, sizeof buffer, 0, (struct sockaddr *)&sender, &length);
        if (got >= 0)
            sendto(server, buffer, got, 0, (struct sockaddr *)&sender, length);
    }
}

static _Noreturn void accept_clients(int server, void (*serve)(int, const char *), const char *path)
{
    signal(SIGCHLD, SIG_IGN);
    signal(SIGPIPE, SIG_IGN);
    for (;;) {
        int client = accept(server, NULL, NULL);
        if (client < 0)
            continue;
        if (fork() == 0) {
            prctl(PR_SET_PDEATHSIG, SIGKILL);
            close(server);
            serve(client, path);
            _exit(0);
        }
        close(client);
    }
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        int paths;
        void (*serve)(int client, const char *path);
    } modes[] = {
        {"http", 1, serve_http},
        {"source", 1, serve_source},
        {"sink", 1, serve_sink},
        {"echo", 0, serve_echo},
    };
    bool ipv6 = argc > 1 && strcmp(argv[1], "-6") == 0;

    argc -= ipv6;
    argv += ipv6;
    if (argc == 2 && strcmp(argv[1], "udp-echo") == 0)
        echo_datagrams(bind_loopback(ipv6, SOCK_DGRAM));
    for (size_t i = 0; i < sizeof modes / sizeof *modes; i++) {
        if (argc == 2 + modes[i].paths && strcmp(argv[1], modes[i].name) == 0)
            accept_clients(bind_loopback(ipv6, SOCK_STREAM), modes[i].serve, argv[2]);
    }
    errx(2, "usage: peer [-6] http DIRECTORY | source FILE | sink FILE | echo | udp-echo");
}

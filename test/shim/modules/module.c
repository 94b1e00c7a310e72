// A module with a function of the same name as one of its host's.
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

const char *whose(void);
void run(const char *port);

const char *whose(void)
{
    return "module";
}

void run(const char *port)
{
    char buffer[4096];
    long total = 0;
    struct sockaddr_in address = {
        AF_INET, htons(strtol(port, NULL, 10)), {htonl(INADDR_LOOPBACK)}, {0}};
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    if (connect(fd, (struct sockaddr *)&address, sizeof address) != 0)
        return;
    for (ssize_t got; (got = read(fd, buffer, sizeof buffer)) > 0;)
        total += got;
    printf("%s %ld\n", whose(), total);
}

__attribute__((constructor)) static void on_load(void)
{
    const char *port = getenv("DOWNLOAD_AT_LOAD");
    if (port != NULL)
        run(port);
}

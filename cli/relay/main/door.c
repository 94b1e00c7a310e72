#include "cli/relay/main/door.h"

#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>
#include <sys/un.h>
#include <unistd.h>

#include "cli/sys/descriptors.h"
#include "cli/sys/sockets.h"

// The number is the version of what is said there.
#define ADDRESS_FORMAT "bwthrottle-relay-1-%u-%016" PRIx64

struct door door_make(void)
{
    uint64_t random[2];
    bool is_random = getrandom(random, sizeof random, GRND_NONBLOCK) == sizeof random;
    return is_random ? (struct door){getpid(), random[0], random[1]} : (struct door){0};
}

void door_spell(const struct door *door, char text[DOOR_TEXT_SIZE])
{
    snprintf(text, DOOR_TEXT_SIZE, "%x-%" PRIx64 "-%" PRIx64, (unsigned)door->owner, door->name,
             door->secret);
}

bool door_read(struct door *door, const char *text)
{
    uint64_t part[3];
    char *end = NULL;
    for (int i = 0; i < 3; i++, text = end + 1) {
        if (!text)
            return false;
        part[i] = strtoull(text, &end, 16);
        if (*end != (i < 2 ? '-' : '\0'))
            return false;
    }
    *door = (struct door){(pid_t)part[0], part[1], part[2]};
    return door->owner > 0;
}

static socklen_t find_address(const struct door *door, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    int length = snprintf(address->sun_path + 1, sizeof address->sun_path - 1, ADDRESS_FORMAT,
                          geteuid(), door->name);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + length);
}

static int new_socket(int flags)
{
    return above_standard_fds(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | flags, 0));
}

int door_open(const struct door *door)
{
    struct sockaddr_un address;
    socklen_t size = find_address(door, &address);
    int fd = new_socket(SOCK_NONBLOCK);
    if (bind(fd, (struct sockaddr *)&address, size) != 0 || listen(fd, SOMAXCONN) != 0)
        close_and_clear(&fd);
    return fd;
}

static bool is_own_user(int socket, pid_t *process)
{
    struct ucred peer;
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) != 0)
        return false;
    *process = peer.pid;
    return peer.uid == geteuid();
}

int door_knock(const struct door *door)
{
    struct sockaddr_un address;
    socklen_t size = find_address(door, &address);
    int fd = new_socket(0);
    if (connect(fd, (struct sockaddr *)&address, size) != 0 || !is_own_user(fd, &(pid_t){0}))
        close_and_clear(&fd);
    return fd;
}

bool door_answer(int listener, int *socket, pid_t *process)
{
    while ((*socket = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK)) >= 0) {
        if (is_own_user(*socket, process))
            return true;
        close(*socket);
    }
    return false;
}

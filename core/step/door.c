#include "core/step/door.h"

#include <sys/random.h>
#include <unistd.h>

#include "core/base/base.h"
#include "core/base/environment.h"
#include "core/base/span.h"
#include "core/exec/handover.h"
#include "core/os/kernel.h"
#include "core/settings/settings.h"

// The number is the version of what is said there.
#define ADDRESS_START "bwthrottle-relay-2-"

struct door door_make(void)
{
    uint64_t random[2];
    bool is_random = getrandom(random, sizeof random, GRND_NONBLOCK) == sizeof random;
    return is_random ? (struct door){getpid(), random[0], random[1]} : (struct door){0};
}

static void add_pair(struct text *text, uint64_t first, uint64_t second)
{
    text_add_number(text, first);
    text_add_char(text, '-');
    text_add_number(text, second);
}

void door_spell(const struct door *door, char text[DOOR_TEXT_SIZE])
{
    struct text value = text_in(text, DOOR_TEXT_SIZE);
    add_pair(&value, (uint64_t)door->owner, door->name);
    text_add_char(&value, '-');
    text_add_number(&value, door->secret);
}

bool door_find(struct door *door, char *const *envp)
{
    uint64_t part[3];
    struct span field;
    struct span rest = span_of(environment_get(envp, DOOR_VARIABLE));
    for (size_t i = 0; i < COUNT_OF(part); i++) {
        span_split(rest, "-", &field, &rest);
        if (!span_to_u64(field, &part[i]))
            return false;
    }
    *door = (struct door){(pid_t)part[0], part[1], part[2]};
    return door->owner > 0 && settings_were_checked(envp);
}

socklen_t door_address(const struct door *door, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    struct text name = text_in(address->sun_path + 1, sizeof address->sun_path - 1);
    text_add(&name, ADDRESS_START);
    add_pair(&name, geteuid(), door->name);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + name.length);
}

pid_t door_peer(int socket)
{
    struct ucred peer = {.pid = -1};
    KERNEL(SYS_getsockopt, socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    return peer.uid == geteuid() ? peer.pid : -1;
}

int door_knock(const struct door *door)
{
    struct sockaddr_un address;
    socklen_t size = door_address(door, &address);
    int fd = (int)KERNEL(SYS_socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    if (KERNEL(SYS_connect, fd, &address, size) == 0 && door_peer(fd) >= 0)
        return fd;
    kernel_close(fd);
    return -1;
}

#include "cli/relay/trap/kept_copies.h"

#include <fcntl.h>
#include <stdlib.h>

#include "cli/relay/loop/alarm.h"
#include "cli/sys/clock.h"
#include "cli/sys/process.h"
#include "cli/sys/sockets.h"
#include "core/base/base.h"
#include "core/base/hash.h"

struct place {
    pid_t process;
    int fd;
};

struct kept_copy {
    struct place place;
    uint64_t cookie;
    uint32_t inode;
    int socket;
    bool is_udp;
    int64_t stirred_ns;
    struct alarm look;
    UT_hash_handle hh, by_cookie;
};

static struct kept_copy *by_place;
static struct kept_copy *by_cookie;

static void drop(struct kept_copy *copy)
{
    if (copy->hh.tbl && by_place)
        HASH_DELETE(hh, by_place, copy);
    if (copy->by_cookie.tbl && by_cookie)
        HASH_DELETE(by_cookie, by_cookie, copy);
    alarm_cancel(&copy->look);
    close_and_clear(&copy->socket);
    free(copy);
}

static struct kept_copy *find_by_cookie(uint64_t cookie)
{
    struct kept_copy *copy;
    HASH_FIND(by_cookie, by_cookie, &cookie, sizeof cookie, copy);
    return copy;
}

static struct kept_copy *find_by_place(struct place place)
{
    struct kept_copy *copy;
    HASH_FIND(hh, by_place, &place, sizeof place, copy);
    return copy;
}

static bool survives_check(struct kept_copy *copy, pid_t thread)
{
    bool is_there = process_socket_inode(thread, copy->place.fd) == copy->inode;
    if (!is_there)
        drop(copy);
    return is_there;
}

static void on_look(struct alarm *look)
{
    struct kept_copy *copy = CONTAINER_OF(look, struct kept_copy, look);
    if (survives_check(copy, copy->place.process))
        alarm_set_look(look, copy->stirred_ns);
}

static void stir(struct kept_copy *copy)
{
    copy->stirred_ns = clock_now_ns();
    alarm_set_look(&copy->look, copy->stirred_ns);
}

void kept_copy_add(pid_t process, int fd, int socket)
{
    uint64_t cookie = socket_cookie(socket);
    struct kept_copy *copy = find_by_place((struct place){process, fd});
    if (copy && copy->cookie == cookie)
        return;
    if (copy)
        drop(copy);
    kept_copy_drop(cookie);
    copy = calloc(1, sizeof *copy);
    if (!copy)
        return;
    copy->look.ring = on_look;
    copy->place = (struct place){process, fd};
    copy->cookie = cookie;
    copy->inode = socket_inode(socket);
    copy->socket = fcntl(socket, F_DUPFD_CLOEXEC, 0);
    copy->is_udp = socket_kind(socket) == SOCKET_UDP;
    HASH_ADD(hh, by_place, place, sizeof copy->place, copy);
    HASH_ADD(by_cookie, by_cookie, cookie, sizeof cookie, copy);
    if (copy->socket >= 0 && copy->hh.tbl && copy->by_cookie.tbl)
        stir(copy);
    else
        drop(copy);
}

int kept_copy_take(pid_t thread, pid_t process, int fd)
{
    struct kept_copy *copy = find_by_place((struct place){process, fd});
    return copy && survives_check(copy, thread) ? fcntl(copy->socket, F_DUPFD_CLOEXEC, 0) : -1;
}

void kept_copy_stir(uint64_t cookie)
{
    struct kept_copy *copy = find_by_cookie(cookie);
    if (copy)
        stir(copy);
}

void kept_copy_drop(uint64_t cookie)
{
    struct kept_copy *copy = find_by_cookie(cookie);
    if (copy)
        drop(copy);
}

void kept_copies_drop_of(pid_t process)
{
    struct kept_copy *copy;
    struct kept_copy *next;
    HASH_ITER (hh, by_place, copy, next) {
        if (copy->place.process == process)
            drop(copy);
    }
}

void kept_copies_check_datagram_sockets(void)
{
    struct kept_copy *copy;
    struct kept_copy *next;
    HASH_ITER (hh, by_place, copy, next) {
        if (copy->is_udp)
            survives_check(copy, copy->place.process);
    }
}

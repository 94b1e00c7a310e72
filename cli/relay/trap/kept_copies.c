#include "cli/relay/trap/kept_copies.h"

#include <fcntl.h>
#include <stdlib.h>

#include "cli/clock.h"
#include "cli/relay/loop/alarm.h"
#include "cli/sys/process.h"
#include "cli/sys/sockets.h"
#include "core/base/base.h"
#include "core/base/hash.h"

struct place {
    pid_t process;
    int fd;
};

struct spare {
    struct place place;
    uint64_t cookie;
    uint32_t inode;
    int socket;
    bool is_udp;
    int64_t stirred_ns;
    struct alarm look;
    UT_hash_handle hh, by_cookie;
};

static struct spare *by_place;
static struct spare *by_cookie;

static void drop(struct spare *spare)
{
    if (spare->hh.tbl && by_place)
        HASH_DELETE(hh, by_place, spare);
    if (spare->by_cookie.tbl && by_cookie)
        HASH_DELETE(by_cookie, by_cookie, spare);
    alarm_close(&spare->look);
    close_and_clear(&spare->socket);
    free(spare);
}

static struct spare *find_by_cookie(uint64_t cookie)
{
    struct spare *spare;
    HASH_FIND(by_cookie, by_cookie, &cookie, sizeof cookie, spare);
    return spare;
}

static struct spare *find_by_place(struct place place)
{
    struct spare *spare;
    HASH_FIND(hh, by_place, &place, sizeof place, spare);
    return spare;
}

static bool survives_check(struct spare *spare, pid_t thread)
{
    bool is_there = process_socket_inode(thread, spare->place.fd) == spare->inode;
    if (!is_there)
        drop(spare);
    return is_there;
}

static void on_look(struct alarm *look)
{
    struct spare *spare = CONTAINER_OF(look, struct spare, look);
    if (survives_check(spare, spare->place.process))
        alarm_set_look(look, spare->stirred_ns);
}

static void stir(struct spare *spare)
{
    spare->stirred_ns = clock_now_ns();
    alarm_set_look(&spare->look, spare->stirred_ns);
}

void spare_keep(pid_t process, int fd, int socket)
{
    uint64_t cookie = socket_cookie(socket);
    struct spare *spare = find_by_place((struct place){process, fd});
    if (spare && spare->cookie == cookie)
        return;
    if (spare)
        drop(spare);
    spare_drop(cookie);
    spare = calloc(1, sizeof *spare);
    if (!spare || !alarm_open(&spare->look, on_look)) {
        free(spare);
        return;
    }
    spare->place = (struct place){process, fd};
    spare->cookie = cookie;
    spare->inode = socket_inode(socket);
    spare->socket = fcntl(socket, F_DUPFD_CLOEXEC, 0);
    spare->is_udp = socket_kind(socket) == SOCKET_UDP;
    HASH_ADD(hh, by_place, place, sizeof spare->place, spare);
    HASH_ADD(by_cookie, by_cookie, cookie, sizeof cookie, spare);
    if (spare->socket >= 0 && spare->hh.tbl && spare->by_cookie.tbl)
        stir(spare);
    else
        drop(spare);
}

int spare_copy(pid_t thread, pid_t process, int fd)
{
    struct spare *spare = find_by_place((struct place){process, fd});
    return spare && survives_check(spare, thread) ? fcntl(spare->socket, F_DUPFD_CLOEXEC, 0) : -1;
}

void spare_stir(uint64_t cookie)
{
    struct spare *spare = find_by_cookie(cookie);
    if (spare)
        stir(spare);
}

void spare_drop(uint64_t cookie)
{
    struct spare *spare = find_by_cookie(cookie);
    if (spare)
        drop(spare);
}

void spares_drop_of(pid_t process)
{
    struct spare *spare;
    struct spare *next;
    HASH_ITER (hh, by_place, spare, next) {
        if (spare->place.process == process)
            drop(spare);
    }
}

void spares_check_datagram_sockets(void)
{
    struct spare *spare;
    struct spare *next;
    HASH_ITER (hh, by_place, spare, next) {
        if (spare->is_udp)
            survives_check(spare, spare->place.process);
    }
}

// An event loop that waits for both directions of each socket, at a rate of 8 MB/s. One
// direction may then be funded while the other is being looked at.
#include <sys/epoll.h>

#include "test/shim/scenario/scenario.h"

#define SOCKETS 16
#define BYTES_EACH (512 * 1024)
#define CHUNK_BYTES 8192

TEST(no_socket_is_forgotten_by_a_loop_that_sends_and_receives)
{
    static const char backlog[BYTES_EACH];
    int fds[SOCKETS];
    int unsent[SOCKETS];
    int set = epoll_create1(0);
    for (int i = 0; i < SOCKETS; i += 2) {
        struct link link = plain_link();
        fds[i] = link.near;
        fds[i + 1] = link.far;
    }
    for (int i = 0; i < SOCKETS; i++) {
        struct epoll_event event = {EPOLLIN | EPOLLOUT, {.u32 = i}};
        CHECK_EQ(epoll_ctl(set, EPOLL_CTL_ADD, fds[i], &event), 0);
        // A backlog, so that receives wait for the limit and not for the sender.
        CHECK_GT(UNHOOKED(send)(fds[i], backlog, BYTES_EACH, MSG_DONTWAIT), 0);
        unsent[i] = BYTES_EACH;
    }

    int64_t start_ms = now_ms();
    for (int sending = SOCKETS; sending > 0;) {
        struct epoll_event event;
        CHECK_EQ(epoll_wait(set, &event, 1, 5000), 1);
        int i = (int)event.data.u32;
        if (event.events & EPOLLIN)
            CHECK_GT(recv(fds[i], payload, CHUNK_BYTES, MSG_DONTWAIT), 0);
        if (!(event.events & EPOLLOUT))
            continue;
        ssize_t sent = send(fds[i], payload, CHUNK_BYTES, MSG_DONTWAIT);
        CHECK_GT(sent, 0);
        unsent[i] -= sent;
        if (unsent[i] > 0)
            continue;
        event.events = EPOLLIN;
        CHECK_EQ(epoll_ctl(set, EPOLL_CTL_MOD, fds[i], &event), 0);
        sending--;
    }
    CHECK_PACED(start_ms, SOCKETS * BYTES_EACH);
}

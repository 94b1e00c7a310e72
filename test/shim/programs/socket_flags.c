// The flags of a limited call and the options of its socket mean what they mean to the kernel.
#include "test/shim/scenario/scenario.h"

#include <linux/errqueue.h>
#include <linux/net_tstamp.h>

TEST(waitall_fills_the_buffer_across_pauses_and_stops_at_the_end)
{
    struct link link = tcp_link();
    feed(link.far, 0, 100);
    feed_later(link.far, 30, 100, AMOUNT);
    close(link.far);
    int64_t start_ms = now_ms();
    CHECK_EQ(recv(link.near, received, AMOUNT, MSG_WAITALL), AMOUNT);
    CHECK_TOOK(start_ms, shortest_ms(AMOUNT), 30 + longest_ms(AMOUNT));
    CHECK(received_payload(AMOUNT));
    CHECK_EQ(recv(link.near, received, AMOUNT, MSG_WAITALL), 100);
}

TEST(waitall_on_a_non_blocking_socket_returns_what_there_is)
{
    struct link link = tcp_link();
    set_nonblocking(link.near);
    feed(link.far, 0, 100);
    await_kernel(link.near, POLLIN);
    CHECK_EQ(recv(link.near, received, AMOUNT, MSG_WAITALL), 100);
}

TEST(a_blocking_receive_returns_what_came_without_waiting_for_more)
{
    struct link link = tcp_link();
    feed_later(link.far, 30, 0, 10);
    CHECK_EQ(read(link.near, received, AMOUNT), 10);
}

TEST(a_blocking_receive_returns_no_less_than_the_low_water_mark)
{
    struct link link = tcp_link();
    set_option(link.near, SOL_SOCKET, SO_RCVLOWAT, 9000);
    feed(link.far, 0, AMOUNT);
    close(link.far);
    int64_t start_ms = now_ms();
    for (long done = 0, got = 0; done < AMOUNT; done += got) {
        got = read(link.near, received + done, 14000);
        CHECK(got >= 9000 || done + got == AMOUNT);
    }
    CHECK_PACED_BETWEEN(start_ms, AMOUNT - 9000, AMOUNT);
}

TEST(what_a_peek_saw_can_be_read_with_waitall)
{
    struct link link = tcp_link();
    feed(link.far, 0, AMOUNT);
    CHECK_EQ(recv(link.near, received, AMOUNT, MSG_PEEK | MSG_WAITALL), AMOUNT);
    CHECK(received_payload(AMOUNT));
    CHECK_EQ(recv(link.near, received, AMOUNT, MSG_WAITALL), AMOUNT);
}

TEST(trunc_on_a_stream_discards_at_the_limit)
{
    struct link link = tcp_link();
    feed(link.far, 0, AMOUNT + 1);
    int64_t start_ms = now_ms();
    CHECK_EQ(recv(link.near, NULL, AMOUNT, MSG_TRUNC | MSG_WAITALL), AMOUNT);
    CHECK_PACED(start_ms, AMOUNT);
    CHECK_EQ(read(link.near, received, AMOUNT), 1);
    CHECK_EQ(received[0], payload[AMOUNT]);
}

TEST(trunc_on_a_datagram_gives_its_real_length)
{
    struct link link = udp_link();
    struct msghdr message = {.msg_iov = &(struct iovec){received, 10}, .msg_iovlen = 1};
    feed(link.far, 0, 9000);
    feed(link.far, 0, 9000);
    CHECK_EQ(recv(link.near, received, 10, MSG_TRUNC), 9000);
    CHECK_EQ(recvmsg(link.near, &message, 0), 10);
    CHECK_EQ(message.msg_flags, MSG_TRUNC);
}

// The far end reads along, so it would skip any earlier byte that was marked urgent.
TEST(only_the_last_byte_of_an_urgent_send_is_urgent)
{
    struct link link = tcp_link();
    char urgent = 0;
    if (start_child() == 0)
        _exit(send(link.near, payload, AMOUNT, MSG_OOB) != AMOUNT);
    expect_payload(link.far, AMOUNT - 1);
    await_kernel(link.far, POLLPRI);
    CHECK_EQ(recv(link.far, &urgent, 1, MSG_OOB), 1);
    CHECK_EQ(urgent, payload[AMOUNT - 1]);
}

// The marks lie where a call in pieces is likely to end one.
static void read_up_to_mark(int index)
{
    struct link link = tcp_link();
    long mark = 500 * (index + 1);
    CHECK_EQ(kernel(SYS_sendto, link.far, payload, mark + 1, MSG_OOB, NULL, 0), mark + 1);
    feed(link.far, 0, AMOUNT);
    await_kernel(link.near, POLLPRI);
    CHECK_EQ(recv(link.near, received, AMOUNT, MSG_WAITALL), mark);
    CHECK_EQ(sockatmark(link.near), 1);
}

TEST(waitall_stops_at_the_urgent_mark)
{
    each_case(24, read_up_to_mark);
}

static void move_large_datagram(int index)
{
    struct link link = udp_link();
    int flags = index & 1 ? MSG_DONTWAIT : 0;
    bool sending = index & 2;
    int64_t start_ms = now_ms();

    for (int i = 0; i < 3; i++) {
        if (!sending)
            feed(link.far, 0, 15000);
        if (flags)
            CHECK_EQ(poll(&(struct pollfd){link.near, sending ? POLLOUT : POLLIN, 0}, 1, STALL_MS),
                     1);
        CHECK_EQ(sending ? send(link.near, payload, 15000, flags)
                         : recv(link.near, received, AMOUNT, flags),
                 15000);
        if (sending)
            CHECK_EQ(kernel(SYS_read, link.far, received, AMOUNT), 15000);
        CHECK(received_payload(15000));
    }
    CHECK_PACED_BETWEEN(start_ms, 30000, 45000);
}

TEST(a_datagram_larger_than_the_burst_stays_whole)
{
    each_case(4, move_large_datagram);
}

TEST(an_empty_datagram_is_sent_and_received)
{
    struct link link = udp_link();
    CHECK_EQ(send(link.near, payload, 0, 0), 0);
    feed(link.near, 0, 5);
    CHECK_EQ(recv(link.far, received, AMOUNT, 0), 0);
    CHECK_EQ(recv(link.far, received, AMOUNT, 0), 5);
}

TEST(a_batch_of_datagrams_is_filled_unless_one_is_enough)
{
    struct link link = udp_link();
    struct iovec part = {received, 2000};
    struct mmsghdr messages[20];
    for (int i = 0; i < COUNT(messages); i++) {
        messages[i] = (struct mmsghdr){.msg_hdr = {.msg_iov = &part, .msg_iovlen = 1}};
        feed(link.far, 0, 1400 + i);
    }
    int64_t start_ms = now_ms();
    CHECK_EQ(recvmmsg(link.near, messages, 18, 0, NULL), 18);
    CHECK_PACED(start_ms, 18 * 1400);
    CHECK_EQ(messages[17].msg_len, 1417);
    int count = recvmmsg(link.near, messages, 20, MSG_WAITFORONE, NULL);
    CHECK(count == 1 || count == 2);
}

TEST(a_batch_counts_the_wait_for_tokens_in_its_timeout)
{
    struct link link = udp_link();
    struct iovec part = {received, 2000};
    struct mmsghdr messages[40];
    for (int i = 0; i < COUNT(messages); i++) {
        messages[i] = (struct mmsghdr){.msg_hdr = {.msg_iov = &part, .msg_iovlen = 1}};
        feed(link.far, 0, 1400);
    }
    struct timespec left = {.tv_nsec = 1000000000};
    CHECK_FAILS(recvmmsg(link.near, messages, 1, 0, &left), EINVAL);

    left = (struct timespec){.tv_sec = 100};
    int64_t start_ms = now_ms();
    CHECK_EQ(recvmmsg(link.near, messages, 15, 0, &left), 15);
    int64_t counted_ms = 100000 - (left.tv_sec * 1000 + left.tv_nsec / 1000000);
    CHECK_GE(counted_ms, shortest_ms(15L * 1400));
    CHECK_LE(counted_ms, now_ms() - start_ms + 2);

    left = (struct timespec){.tv_nsec = 20000000};
    int count = recvmmsg(link.near, messages, 25, 0, &left);
    CHECK_GE(count, 1);
    if (is_limited()) {
        CHECK_LE(shortest_ms((count - 1L) * 1400), 20);
        CHECK(left.tv_sec == 0 && left.tv_nsec == 0);
    }
}

TEST(a_control_message_goes_once_with_a_send_that_is_paced)
{
    struct link link = tcp_link();
    _Alignas(struct cmsghdr) char control[256] = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){payload, AMOUNT},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = CMSG_SPACE(sizeof(int))};
    *CMSG_FIRSTHDR(&message) = (struct cmsghdr){.cmsg_len = CMSG_LEN(sizeof(int)),
                                                .cmsg_level = SOL_SOCKET,
                                                .cmsg_type = SO_TIMESTAMPING_OLD};
    memcpy(CMSG_DATA(CMSG_FIRSTHDR(&message)), &(int){SOF_TIMESTAMPING_TX_SCHED}, sizeof(int));
    set_option(link.near, SOL_SOCKET, SO_TIMESTAMPING,
               SOF_TIMESTAMPING_SOFTWARE | SOF_TIMESTAMPING_OPT_TSONLY);

    CHECK_EQ(sendmsg(link.near, &message, 0), AMOUNT);
    expect_payload(link.far, AMOUNT);
    message.msg_controllen = sizeof control;
    CHECK_EQ(recvmsg(link.near, &message, MSG_ERRQUEUE), 0);
    CHECK_FAILS(recvmsg(link.near, &message, MSG_ERRQUEUE), EAGAIN);
}

TEST(a_control_message_comes_once_with_a_receive_that_is_paced)
{
    struct link link = tcp_link();
    _Alignas(struct cmsghdr) char control[256];
    struct msghdr message = {.msg_iov = &(struct iovec){received, AMOUNT},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    int unread = 0;
    set_option(link.near, IPPROTO_TCP, TCP_INQ, 1);
    feed(link.far, 0, AMOUNT + 7);
    CHECK_EQ(recvmsg(link.near, &message, MSG_WAITALL), AMOUNT);
    CHECK_EQ(message.msg_controllen, CMSG_SPACE(sizeof unread));
    CHECK_EQ(message.msg_flags, 0);
    memcpy(&unread, CMSG_DATA((struct cmsghdr *)control), sizeof unread);
    CHECK_EQ(unread, 7);
}

// The program counts its own sends, and reuses a buffer when the notice with its number comes.
TEST(a_zero_copy_send_is_one_send_in_the_completion_notices)
{
    struct link link = tcp_link();
    _Alignas(struct cmsghdr) char control[256];
    struct msghdr message = {.msg_control = control, .msg_controllen = sizeof control};
    struct sock_extended_err notice;

    set_option(link.near, SOL_SOCKET, SO_ZEROCOPY, 1);
    CHECK_EQ(send(link.near, payload, AMOUNT, MSG_ZEROCOPY), AMOUNT);
    expect_payload(link.far, AMOUNT);
    await_kernel(link.near, POLLERR);
    CHECK_EQ(recvmsg(link.near, &message, MSG_ERRQUEUE), 0);
    memcpy(&notice, CMSG_DATA((struct cmsghdr *)control), sizeof notice);
    CHECK_EQ(notice.ee_data, 0);
    CHECK_FAILS(recvmsg(link.near, &message, MSG_ERRQUEUE), EAGAIN);
}

static void read_large_message(int blocking)
{
    struct link link = tcp_link();
    set_option(link.near, SOL_SOCKET, SO_RCVLOWAT, 140000);
    feed_later(link.far, 0, 0, 140000);
    for (long done = 0, got = 0; done < 140000; done += got) {
        CHECK_EQ(poll(&(struct pollfd){link.near, POLLIN, 0}, 1, STALL_MS), 1);
        got = recv(link.near, received + done, 140000 - done, blocking ? 0 : MSG_DONTWAIT);
        CHECK_GT(got, 0);
    }
    CHECK(received_payload(140000));
}

TEST(a_low_water_mark_of_more_than_64_kib_leaves_no_message_half_read)
{
    each_case(2, read_large_message);
}

static void download_by_signal(int index)
{
    struct link link = index & 1 ? udp_link() : tcp_link();
    sigset_t io;

    sigemptyset(&io);
    sigaddset(&io, SIGIO);
    sigprocmask(SIG_BLOCK, &io, NULL);
    fcntl(link.near, F_SETOWN, getpid());
    set_nonblocking(link.near);
    CHECK_EQ(index & 2 ? ioctl(link.near, FIOASYNC, &(int){1})
                       : fcntl(link.near, F_SETFL, O_NONBLOCK | O_ASYNC),
             0);
    int64_t start_ms = now_ms();
    for (long offset = 0; offset < AMOUNT; offset += 1400)
        feed(link.far, offset, 1400);
    for (long done = 0; done < AMOUNT;) {
        CHECK_EQ(sigtimedwait(&io, NULL, &(struct timespec){STALL_MS / 1000, 0}), SIGIO);
        for (long got = 0; (got = read(link.near, received + done, AMOUNT)) > 0;)
            done += got;
    }
    CHECK_PACED(start_ms, AMOUNT);
    CHECK(received_payload(AMOUNT));
}

TEST(a_program_that_reads_until_eagain_at_each_sigio_gets_everything)
{
    each_case(4, download_by_signal);
}

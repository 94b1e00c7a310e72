// What a limited call returns, and what its flags and the socket's options mean, is the kernel's.
#include "scenario.h"

#include <limits.h>
#include <linux/errqueue.h>
#include <linux/net_tstamp.h>
#include <netinet/udp.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/uio.h>

#define RECORD 4096
#define RECORDS 6

static volatile sig_atomic_t broken_pipes;

static void count_broken_pipe(int number)
{
    (void)number;
    broken_pipes++;
}

static long read_until_end(int fd)
{
    long done = 0;
    for (long got = 0; (got = read(fd, received + done, sizeof received - done)) > 0;)
        done += got;
    return done;
}

TEST(errno_is_left_alone_by_calls_that_succeed)
{
    struct link link = tcp_link();
    feed(link.far, 0, AMOUNT);
    errno = EDOM;
    int copy = dup(link.near);
    CHECK_EQ(write(copy, payload, AMOUNT), AMOUNT);
    for (long done = 0; done < AMOUNT; done += read(copy, received, AMOUNT))
        CHECK_EQ(poll(&(struct pollfd){copy, POLLIN, 0}, 1, STALL_MS), 1);
    CHECK_EQ(close(copy), 0);
    CHECK_EQ(write(open("/dev/null", O_WRONLY), payload, 1), 1);
    CHECK_EQ(errno, EDOM);
}

TEST(the_end_of_a_stream_comes_after_all_its_bytes_and_stays)
{
    struct link link = tcp_link();
    feed(link.far, 0, AMOUNT);
    close(link.far);
    long start_ms = now_ms();
    CHECK_EQ(read_until_end(link.near), AMOUNT);
    CHECK_PACED(start_ms, AMOUNT);
    CHECK(received_payload(AMOUNT));
    CHECK_EQ(read(link.near, received, AMOUNT), 0);
}

TEST(a_reset_is_reported_once_after_the_bytes_that_came_before_it)
{
    struct link link = tcp_link();
    feed(link.far, 0, 12000);
    reset_link(link);
    CHECK_EQ(read_until_end(link.near), 12000);
    CHECK_EQ(errno, ECONNRESET);
    CHECK_EQ(read(link.near, received, AMOUNT), 0);
}

TEST(a_reset_during_waitall_is_kept_for_the_next_call)
{
    struct link link = tcp_link();
    feed(link.far, 0, 12000);
    reset_link(link);
    CHECK_EQ(recv(link.near, received, AMOUNT, MSG_WAITALL), 12000);
    CHECK_FAILS(read(link.near, received, AMOUNT), ECONNRESET);
}

TEST(a_send_on_a_closed_stream_raises_sigpipe_once_unless_asked_not_to)
{
    struct link link = tcp_link();
    signal(SIGPIPE, count_broken_pipe);
    shutdown(link.near, SHUT_WR);
    CHECK_FAILS(write(link.near, payload, AMOUNT), EPIPE);
    CHECK_EQ(broken_pipes, 1);
    CHECK_FAILS(send(link.near, payload, AMOUNT, MSG_NOSIGNAL), EPIPE);
    CHECK_EQ(broken_pipes, 1);
}

// Small buffers make the kernel block too, so the send is cut short with or without a limit.
static void cut_send_short(int index)
{
    struct link link = tcp_link();
    bool by_reset = index & 1;
    set_option(link.near, SOL_SOCKET, SO_SNDBUF, 4096);
    signal(SIGPIPE, count_broken_pipe);
    if (start_child() == 0) {
        collect(link.far, 6000);
        if (!by_reset)
            shutdown(link.near, SHUT_WR);
        pause_ms(by_reset ? 20 : 300);
        _exit(EXIT_SUCCESS);
    }
    close(link.far);
    long sent = index & 2 ? send(link.near, payload, sizeof payload, 0)
                          : write(link.near, payload, sizeof payload);
    CHECK_GE(sent, 6000);
    CHECK_LT(sent, sizeof payload);
    CHECK_EQ(broken_pipes, 0);
    CHECK_FAILS(write(link.near, payload, 1), by_reset ? ECONNRESET : EPIPE);
}

TEST(a_send_cut_short_returns_its_count_and_leaves_the_error_and_sigpipe_to_the_next)
{
    each_case(4, cut_send_short);
}

TEST(waitall_fills_the_buffer_across_pauses_and_stops_at_the_end)
{
    struct link link = tcp_link();
    feed(link.far, 0, 100);
    feed_later(link.far, 30, 100, AMOUNT);
    close(link.far);
    long start_ms = now_ms();
    CHECK_EQ(recv(link.near, received, AMOUNT, MSG_WAITALL), AMOUNT);
    CHECK_PACED(start_ms, AMOUNT);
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
    long start_ms = now_ms();
    for (long done = 0, got = 0; done < AMOUNT; done += got) {
        got = read(link.near, received + done, 14000);
        CHECK(got >= 9000 || done + got == AMOUNT);
    }
    CHECK_PACED(start_ms, AMOUNT - 9000);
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
    long start_ms = now_ms();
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

TEST(only_the_last_byte_of_an_urgent_send_is_urgent)
{
    struct link link = tcp_link();
    char urgent = 0;
    CHECK_EQ(send(link.near, payload, AMOUNT, MSG_OOB), AMOUNT);
    expect_payload(link.far, AMOUNT - 1);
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
    long start_ms = now_ms();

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
    CHECK_PACED(start_ms, 30000);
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
    long start_ms = now_ms();
    CHECK_EQ(recvmmsg(link.near, messages, 18, 0, NULL), 18);
    CHECK_PACED(start_ms, 18 * 1400);
    CHECK_EQ(messages[17].msg_len, 1417);
    int count = recvmmsg(link.near, messages, 20, MSG_WAITFORONE, NULL);
    CHECK(count == 1 || count == 2);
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

TEST(a_bad_buffer_gives_efault_and_loses_nothing)
{
    struct link link = tcp_link();
    char *bad = mmap(NULL, AMOUNT, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct iovec part = {bad, AMOUNT};
    feed(link.far, 0, 100);
    CHECK_FAILS(write(link.near, bad, AMOUNT), EFAULT);
    CHECK_FAILS(writev(link.near, &part, 1), EFAULT);
    CHECK_FAILS(read(link.near, bad, AMOUNT), EFAULT);
    CHECK_FAILS(readv(link.near, &part, 1), EFAULT);
    CHECK_EQ(read(link.near, received, AMOUNT), 100);
}

TEST(a_null_description_gives_efault)
{
    struct link link = udp_link();
    void *volatile null = NULL;
    feed(link.far, 0, 100);
    CHECK_FAILS(writev(link.near, null, 1), EFAULT);
    CHECK_FAILS(readv(link.near, null, 1), EFAULT);
    CHECK_FAILS(sendmsg(link.near, null, 0), EFAULT);
    CHECK_FAILS(recvmsg(link.near, null, 0), EFAULT);
    CHECK_FAILS(sendmsg(link.near, &(struct msghdr){.msg_iovlen = 1}, 0), EFAULT);
    CHECK_FAILS(sendmmsg(link.near, null, 1, 0), EFAULT);
    CHECK_FAILS(recvmmsg(link.near, null, 1, 0, NULL), EFAULT);
    CHECK_FAILS(poll(null, 1, 0), EFAULT);
    CHECK_FAILS(connect(link.near, null, sizeof(struct sockaddr_in)), EFAULT);
}

TEST(invalid_arguments_give_the_kernels_errors_and_send_nothing)
{
    static struct iovec parts[IOV_MAX + 1];
    struct link link = tcp_link();
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = COUNT(parts)};
    volatile int negative = -1;

    for (int i = 0; i < COUNT(parts); i++)
        parts[i] = (struct iovec){payload, 100};
    CHECK_FAILS(writev(link.near, parts, COUNT(parts)), EINVAL);
    CHECK_FAILS(writev(link.near, parts, negative), EINVAL);
    CHECK_FAILS(sendmsg(link.near, &message, 0), EMSGSIZE);
    CHECK_FAILS(pwritev2(link.near, parts, 100, 0, 0), ESPIPE);
    CHECK_FAILS(sendfile(link.near, -1, NULL, AMOUNT), EBADF);
    parts[200].iov_len = SIZE_MAX;
    CHECK_FAILS(writev(link.near, parts, 201), EINVAL);
    expect_silence(link.far);
}

TEST(a_vector_of_the_most_parts_allowed_is_sent_whole)
{
    static struct iovec parts[IOV_MAX];
    struct link link = tcp_link();
    for (int i = 0; i < COUNT(parts); i++)
        parts[i] = (struct iovec){payload + i * 27, 27};
    CHECK_EQ(writev(link.near, parts, IOV_MAX), IOV_MAX * 27);
    expect_payload(link.far, IOV_MAX * 27);
}

TEST(sendfile_and_splice_stop_at_the_end_of_their_source)
{
    struct link link = tcp_link();
    int ends[2];
    off_t offset = sizeof payload - 9000;
    CHECK_EQ(sendfile(link.near, payload_file(), &offset, INT_MAX), 9000);
    CHECK_EQ(sendfile(link.near, payload_file(), &offset, INT_MAX), 0);
    CHECK_EQ(pipe(ends), 0);
    for (long size = 512; size <= 8192; size *= 2) {
        feed(ends[1], 0, size);
        CHECK_EQ(splice(ends[0], NULL, link.near, NULL, INT_MAX, 0), size);
    }
    CHECK_FAILS(splice(ends[0], NULL, link.near, NULL, INT_MAX, SPLICE_F_NONBLOCK), EAGAIN);
}

struct writer {
    int fd;
    int letter;
};

static void *write_records(void *argument)
{
    const struct writer *writer = argument;
    char record[RECORD];
    struct iovec parts[64];

    memset(record, writer->letter, sizeof record);
    for (int i = 0; i < COUNT(parts); i++)
        parts[i] = (struct iovec){record, RECORD / COUNT(parts)};
    for (int i = 0; i < RECORDS; i++)
        CHECK_EQ(i % 2 ? write(writer->fd, record, RECORD) : writev(writer->fd, parts, 64), RECORD);
    return NULL;
}

TEST(two_threads_records_of_4096_bytes_do_not_interleave)
{
    struct link link = tcp_link();
    long start_ms = now_ms();
    pthread_t other = start_thread(write_records, &(struct writer){link.near, 'a'});
    write_records(&(struct writer){link.near, 'b'});
    pthread_join(other, NULL);
    CHECK_PACED(start_ms, (2 * RECORDS - 2) * RECORD);
    collect(link.far, 2 * RECORDS * RECORD);
    for (int i = 0; i < 2 * RECORDS * RECORD; i++)
        CHECK_EQ(received[i], received[i - i % RECORD]);
}

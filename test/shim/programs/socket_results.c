// A limited call's count, error and signal are the kernel's.
#include "test/shim/scenario/scenario.h"

#include <limits.h>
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
    int64_t start_ms = now_ms();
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

// Some of these streams end exactly where a piece of the call does.
static void read_up_to_reset(int index)
{
    struct link link = tcp_link();
    long size = 500 * (index + 1);
    feed(link.far, 0, size);
    reset_link(link);
    CHECK_EQ(recv(link.near, received, AMOUNT, MSG_WAITALL), size);
    CHECK_FAILS(read(link.near, received, AMOUNT), ECONNRESET);
}

TEST(a_reset_during_waitall_is_kept_for_the_next_call)
{
    each_case(24, read_up_to_reset);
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
        sleep_ms(20);
        _exit(EXIT_SUCCESS);
    }
    if (by_reset)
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
    int64_t start_ms = now_ms();
    pthread_t other = start_thread(write_records, &(struct writer){link.near, 'a'});
    write_records(&(struct writer){link.near, 'b'});
    pthread_join(other, NULL);
    CHECK_PACED_BETWEEN(start_ms, (2 * RECORDS - 2) * RECORD, 2 * RECORDS * RECORD);
    collect(link.far, 2 * RECORDS * RECORD);
    for (int i = 0; i < 2 * RECORDS * RECORD; i++)
        CHECK_EQ(received[i], received[i - i % RECORD]);
}

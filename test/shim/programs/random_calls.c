// Makes a random sequence of socket calls, chosen by CHECK_SEED, and prints what came of each. The
// output must not depend on a limit, so a step that may move less than it was asked to is repeated
// until it is done, as a correct program would.
#include "test/shim/scenario/loop.h"

#include <sys/sendfile.h>
#include <sys/uio.h>

#define STEPS 120
#define SIZE_MAX_BYTES 20000

static struct prng prng;
static struct link peers;
static bool datagrams;
static int file;

static long pick(long bound)
{
    return (long)prng_below(&prng, bound);
}

static long pick_size(void)
{
    static const long edges[] = {1, 511, 512, 513, 1500, 4095, 4096, 4097, 8192};
    return pick(2) ? edges[pick(COUNT(edges))] : 1 + pick(SIZE_MAX_BYTES);
}

static void print_result(const char *what, long bytes, int error)
{
    uint32_t hash = 0;
    for (long i = 0; i < bytes; i++)
        hash = hash * 31 + (uint8_t)received[i];
    printf("%s: %ld bytes, hash %08x, error %d\n", what, bytes, hash, error);
}

static long move_once(bool sending, long way, char *data, long size)
{
    int fd = peers.near;
    struct iovec parts[] = {{data, size / 2}, {data, 0}, {data + size / 2, size - size / 2}};
    struct mmsghdr message = {.msg_hdr = {.msg_iov = parts, .msg_iovlen = COUNT(parts)}};
    off_t offset = sending ? data - payload : 0;

    switch (way) {
    case 0:
        return sending ? write(fd, data, size) : read(fd, data, size);
    case 1:
        return sending ? writev(fd, parts, COUNT(parts)) : readv(fd, parts, COUNT(parts));
    case 2:
        return sending ? send(fd, data, size, MSG_DONTWAIT) : recv(fd, data, size, MSG_DONTWAIT);
    case 3:
        return sending ? sendmsg(fd, &message.msg_hdr, 0)
                       : recvmsg(fd, &message.msg_hdr, MSG_WAITALL);
    case 4:
        if ((sending ? sendmmsg(fd, &message, 1, 0) : recvmmsg(fd, &message, 1, 0, NULL)) < 0)
            return -1;
        return message.msg_len;
    default:
        return sending ? sendfile(fd, file, &offset, size) : recv(fd, data, size, MSG_WAITALL);
    }
}

static void await_ready(short events)
{
    int status = fcntl(peers.near, F_GETFL);
    loop.count = 0;
    loop_add(peers.near, events);
    loop_await();
    loop_remove(0);
    fcntl(peers.near, F_SETFL, status);
}

// Returns how many bytes moved, and leaves in errno why that was not all.
static long move(bool sending, char *data, long size)
{
    long way = pick(6);
    long done = 0;
    do {
        long moved = move_once(sending, way, data + done, size - done);
        if (moved < 0 && errno == EAGAIN) {
            await_ready(sending ? POLLOUT : POLLIN);
            moved = move_once(sending, way, data + done, size - done);
        }
        if (moved <= 0) {
            errno = moved < 0 ? errno : 0;
            return done;
        }
        done += moved;
    } while (done < size && !datagrams);
    errno = 0;
    return done;
}

static void upload(void)
{
    long size = pick_size();
    char *data = payload + pick(1000);
    long sent = move(true, data, size);
    int error = errno;
    collect(peers.far, sent);
    print_result("upload", sent, error);
}

static void download(long size, long wanted)
{
    if (size > 0 && pick(4) == 0) {
        await_kernel(peers.near, POLLIN);
        print_result("peek", recv(peers.near, received, 1, MSG_PEEK), 0);
    }
    long got = move(false, received, wanted);
    print_result("download", got, errno);
}

static void open_peers(void)
{
    datagrams = pick(3) == 0;
    peers = open_link(AF_INET, datagrams ? SOCK_DGRAM : SOCK_STREAM);
}

// The far end sends a last stretch and ends the stream in one of three ways.
static void end_stream(void)
{
    long size = pick(4) ? pick_size() : 0;
    long way = pick(3);

    feed(peers.far, pick(1000), size);
    if (size > 0)
        await_kernel(peers.near, POLLIN);
    if (way == 1)
        shutdown(peers.near, SHUT_WR);
    if (way == 2) {
        reset_link(peers);
    } else {
        shutdown(peers.far, SHUT_WR);
        await_kernel(peers.near, POLLRDHUP);
    }
    download(size, size + 100);
    download(0, 100);
    upload();
    close(peers.near);
    if (way != 2)
        close(peers.far);
    open_peers();
}

static void take_step(void)
{
    long size = pick_size();
    long choice = pick(12);

    if (choice < 4) {
        upload();
    } else if (choice < 8) {
        feed(peers.far, pick(1000), size);
        download(size, datagrams ? pick_size() : size);
    } else if (choice == 8) {
        fcntl(peers.near, F_SETFL, pick(2) ? O_NONBLOCK : 0);
    } else if (choice == 9) {
        int copy = dup(peers.near);
        close(peers.near);
        peers.near = copy;
    } else if (choice == 10) {
        long got = recv(peers.near, received, size, MSG_DONTWAIT);
        print_result("silence", got, errno);
    } else if (!datagrams) {
        end_stream();
    } else {
        close(peers.near);
        close(peers.far);
        open_peers();
    }
}

TEST(a_random_sequence_of_calls_runs_to_its_end)
{
    prng = prng_seeded(0);
    signal(SIGPIPE, SIG_IGN);
    file = payload_file();
    loop_start((int)pick(2 * STYLES));
    open_peers();
    for (int i = 0; i < STEPS; i++)
        take_step();
}

#include "shim/socket/attempt.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include "core/retry/retry.h"
#include "shim/state/process.h"
#include "shim/sys/fdmap.h"
#include "shim/sys/real.h"
#include "shim/sys/sandbox.h"

#define CONNECTS_PER_CHUNK 1024

enum stage {
    STAGE_UNKNOWN, // not made by socket() here: inherited, received or duplicated
    STAGE_NOT_STREAM,
    STAGE_IDLE,
    // From here on the attempt is pending.
    STAGE_CONNECTING,
    STAGE_CONNECTING_SHARED, // through another descriptor too
    // Counted as a success on the word of SO_ERROR, which also reads 0 before any answer has come.
    STAGE_SEEMS_CONNECTED,
};

// One for each descriptor. Whoever moves it out of a pending stage reports the outcome.
struct pending_connect {
    _Atomic int stage; // stored after the rest, with release
    unsigned forks;    // a child does not judge its parent's attempts
    struct attempt attempt;
};

enum handshake {
    HANDSHAKE_UNKNOWN, // not TCP, or a sandbox forbids asking
    HANDSHAKE_WAITING,
    HANDSHAKE_DONE,
    HANDSHAKE_NONE,      // not begun, or answered with an error
    HANDSHAKE_TIMED_OUT, // by the kernel
};

static struct fdmap chunks; // of pending connects, indexed by fd / CONNECTS_PER_CHUNK

static struct pending_connect *find_pending(int fd)
{
    if (!process_has_retry_budget() || fd < 0)
        return NULL;
    struct pending_connect *chunk =
        (struct pending_connect *)fdmap_get(&chunks, fd / CONNECTS_PER_CHUNK);
    return chunk ? &chunk[fd % CONNECTS_PER_CHUNK] : NULL;
}

static struct pending_connect *make_pending(int fd)
{
    struct pending_connect *pending = find_pending(fd);
    if (pending || !process_has_retry_budget() || fd < 0)
        return pending;
    size_t size = CONNECTS_PER_CHUNK * sizeof *pending;
    _Atomic uintptr_t *slot = fdmap_slot(&chunks, fd / CONNECTS_PER_CHUNK);
    void *chunk = slot ? arena_map(size) : NULL;
    uintptr_t none = 0;
    if (chunk && !atomic_compare_exchange_strong(slot, &none, (uintptr_t)chunk))
        arena_unmap(chunk, size);
    return find_pending(fd);
}

static int stage_of(const struct pending_connect *pending)
{
    if (!pending)
        return STAGE_UNKNOWN;
    int stage = atomic_load_explicit(&pending->stage, memory_order_acquire);
    return stage >= STAGE_CONNECTING && pending->forks != process_forks() ? STAGE_IDLE : stage;
}

static bool is_undecided(int stage)
{
    return stage == STAGE_CONNECTING || stage == STAGE_CONNECTING_SHARED;
}

// Moves a pending connect to `next`, and returns the stage that it left.
static int advance(struct pending_connect *pending, enum stage next, struct attempt *attempt)
{
    int stage = stage_of(pending);
    if (stage < STAGE_CONNECTING)
        return STAGE_IDLE;
    *attempt = pending->attempt;
    return atomic_compare_exchange_strong(&pending->stage, &stage, next) ? stage : STAGE_IDLE;
}

static void settle(struct pending_connect *pending, int error)
{
    struct attempt attempt;
    int stage = advance(pending, STAGE_IDLE, &attempt);
    if (stage == STAGE_SEEMS_CONNECTED ? retry_error_is_failure(error) : stage != STAGE_IDLE)
        retry_end(&process.retries, &attempt, error);
}

// Unlike SO_ERROR, this takes nothing away from the program. It costs a system call.
static enum handshake ask_kernel(int fd)
{
    int saved_errno = errno;
    struct tcp_info info;
    socklen_t length = sizeof info;
    bool answered = sandbox_allows(CALL_GETSOCKOPT) &&
                    REAL(getsockopt)(fd, IPPROTO_TCP, TCP_INFO, &info, &length) == 0;
    errno = saved_errno;
    if (!answered)
        return HANDSHAKE_UNKNOWN;
    if (info.tcpi_state == TCP_SYN_SENT)
        return HANDSHAKE_WAITING;
    // Only a connection that once stood has measured its round trip.
    if (info.tcpi_state != TCP_CLOSE || info.tcpi_rtt != 0)
        return HANDSHAKE_DONE;
    return info.tcpi_retransmits > 0 ? HANDSHAKE_TIMED_OUT : HANDSHAKE_NONE;
}

// For a call that reported no error, but would not have while the handshake was still going on.
static void note_no_error(int fd, struct pending_connect *pending)
{
    if (!is_undecided(stage_of(pending)))
        return;
    // A false success would return a retry's cost, so the budget could never run out.
    if (retry_is_failing(&process.retries, &pending->attempt.peer)) {
        enum handshake handshake = ask_kernel(fd);
        if (handshake != HANDSHAKE_DONE && handshake != HANDSHAKE_UNKNOWN)
            return;
    }
    struct attempt attempt;
    if (is_undecided(advance(pending, STAGE_SEEMS_CONNECTED, &attempt)))
        retry_end(&process.retries, &attempt, 0);
}

// For an error on a pending socket. Most, such as EAGAIN, say nothing about the handshake.
static void note_error(struct pending_connect *pending, int error)
{
    if (error == ECONNRESET || error == EISCONN)
        settle(pending, 0);
    else if (retry_error_is_failure(error))
        settle(pending, error);
}

static int connect_again(int fd, struct pending_connect *pending, const struct sockaddr *address,
                         socklen_t length)
{
    if (address && length >= sizeof address->sa_family && address->sa_family == AF_UNSPEC)
        attempt_note_close(fd);
    int result = REAL(connect)(fd, address, length);
    if (result == 0)
        settle(pending, 0);
    else
        note_error(pending, errno);
    return result;
}

// The stage can be out of date, and only a fresh TCP socket may ever be refused.
static bool is_subject(int fd, int stage, const struct endpoint *peer)
{
    if (stage == STAGE_UNKNOWN ? !retry_is_failing(&process.retries, peer)
                               : !retry_would_refuse(&process.retries, peer))
        return true;
    enum handshake handshake = ask_kernel(fd);
    return handshake == HANDSHAKE_NONE || handshake == HANDSHAKE_TIMED_OUT;
}

static int connect_followed(int fd, struct pending_connect *pending, const struct sockaddr *address,
                            socklen_t length)
{
    int stage = stage_of(pending);
    // Pending before the call, which a signal handler may leave by siglongjmp.
    pending->forks = process_forks();
    atomic_store_explicit(&pending->stage, STAGE_CONNECTING, memory_order_release);
    int result = REAL(connect)(fd, address, length);
    int error = result == 0 ? 0 : errno;
    if (error == EINPROGRESS || error == EALREADY || error == EINTR)
        return result;
    // A datagram socket can be told "unreachable" too.
    if (stage == STAGE_UNKNOWN && retry_error_is_failure(error) &&
        ask_kernel(fd) == HANDSHAKE_UNKNOWN)
        error = ECANCELED;
    settle(pending, error == ECONNRESET ? 0 : error);
    STORE_RELAXED(&pending->stage, stage);
    return result;
}

// Only a stream gives these errors: the descriptor was closed, and then reused by dup or the like.
static int connect_doubting(int fd, struct pending_connect *pending, const struct sockaddr *address,
                            socklen_t length)
{
    int result = REAL(connect)(fd, address, length);
    if (result != 0 && (errno == EINPROGRESS || errno == ECONNREFUSED || errno == ETIMEDOUT))
        STORE_RELAXED(&pending->stage, STAGE_UNKNOWN);
    return result;
}

int attempt_connect(int fd, const struct sockaddr *address, socklen_t length)
{
    struct pending_connect *pending = make_pending(fd);
    int stage = stage_of(pending);
    if (stage >= STAGE_CONNECTING)
        return connect_again(fd, pending, address, length);
    struct endpoint peer;
    if (!pending || !endpoint_from_sockaddr(&peer, address, length, TRANSPORT_TCP))
        return REAL(connect)(fd, address, length);
    if (stage == STAGE_NOT_STREAM)
        return connect_doubting(fd, pending, address, length);
    if (!is_subject(fd, stage, &peer))
        return REAL(connect)(fd, address, length);

    int refusal = retry_begin(&process.retries, &pending->attempt, &peer);
    if (refusal == 0)
        return connect_followed(fd, pending, address, length);
    errno = refusal;
    return -1;
}

bool attempt_is_pending(int fd)
{
    return stage_of(find_pending(fd)) >= STAGE_CONNECTING;
}

void attempt_note_socket(int fd, int domain, int type)
{
    struct pending_connect *pending = make_pending(fd);
    if (!pending)
        return;
    // The descriptor's last owner may have been closed behind libc.
    settle(pending, ECANCELED);
    bool is_stream = (domain == AF_INET || domain == AF_INET6) &&
                     (type & ~(SOCK_NONBLOCK | SOCK_CLOEXEC)) == SOCK_STREAM;
    STORE_RELAXED(&pending->stage, is_stream ? STAGE_IDLE : STAGE_NOT_STREAM);
}

void attempt_note_error(int fd, int so_error)
{
    if (so_error == 0)
        note_no_error(fd, find_pending(fd));
    else
        note_error(find_pending(fd), so_error);
}

void attempt_note_transfer(int fd, ssize_t result, int error)
{
    if (result > 0)
        settle(find_pending(fd), 0);
    else
        attempt_note_error(fd, result == 0 ? 0 : error);
}

void attempt_note_dup(int fd)
{
    struct pending_connect *pending = find_pending(fd);
    int connecting = STAGE_CONNECTING;
    if (pending)
        atomic_compare_exchange_strong(&pending->stage, &connecting, STAGE_CONNECTING_SHARED);
}

void attempt_note_close(int fd)
{
    struct pending_connect *pending = find_pending(fd);
    struct attempt attempt;
    if (is_undecided(stage_of(pending)) && process_is_vfork_child())
        return;
    int stage = advance(pending, STAGE_UNKNOWN, &attempt);
    if (!is_undecided(stage))
        return;
    // The program never asked, and an attempt that did succeed must not pass for a timeout.
    static const int errors[] = {
        [HANDSHAKE_UNKNOWN] = ECANCELED, [HANDSHAKE_WAITING] = ECANCELED,   [HANDSHAKE_DONE] = 0,
        [HANDSHAKE_NONE] = ECONNREFUSED, [HANDSHAKE_TIMED_OUT] = ETIMEDOUT,
    };
    enum handshake handshake = ask_kernel(fd);
    if (handshake == HANDSHAKE_WAITING && stage == STAGE_CONNECTING)
        retry_abandon(&process.retries, &attempt);
    else
        retry_end(&process.retries, &attempt, errors[handshake]);
}

void attempts_prepare(void)
{
    make_pending(0);
}

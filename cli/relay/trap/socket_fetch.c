#include "cli/relay/trap/socket_fetch.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <utlist.h>

#include "cli/relay/loop/loop.h"
#include "cli/relay/trap/trace.h"
#include "cli/sys/channel.h"
#include "cli/sys/clock.h"
#include "cli/sys/process.h"
#include "core/base/base.h"

// The call comes again at once, unless its thread is stopped or leaves by a signal handler.
#define KEEP_NS (100 * NS_PER_MS)

// A struct msghdr has seven words in every layout, and a struct cmsghdr follows it.
#define HEADER_WORDS 7
#define CONTROL_WORD 4
#define ENVELOPE_BYTES 80

struct parcel {
    pid_t thread;
    uint32_t inode;
    int socket; // -1 if the thread could not send it
    int64_t deadline_ns;
    int64_t expires_ns;
    struct parcel *prev, *next;
};

static void drop_expired(void);

static struct parcel *parcels;
static struct timer timer = {.ring = drop_expired};

static void drop(struct parcel *parcel)
{
    close_and_clear(&parcel->socket);
    DL_DELETE(parcels, parcel);
    free(parcel);
}

static void drop_expired(void)
{
    while (parcels && parcels->expires_ns <= clock_now_ns())
        drop(parcels);
    if (parcels)
        timer_set(&timer, parcels->expires_ns);
}

// A message that carries nothing but the descriptor, at `address`.
static void write_envelope(const struct notification *notification, uint64_t address)
{
    size_t word = notification->abi->narrow ? sizeof(uint32_t) : sizeof(uint64_t);
    const int rights[] = {SOL_SOCKET, SCM_RIGHTS, (int)notification->argument[0]};
    uint64_t control = address + HEADER_WORDS * word;
    uint64_t size = word + sizeof rights;
    char envelope[ENVELOPE_BYTES] = {0};
    memcpy(envelope + CONTROL_WORD * word, &control, word);
    memcpy(envelope + (CONTROL_WORD + 1) * word, &size, word);
    memcpy(envelope + HEADER_WORDS * word, &size, word);
    memcpy(envelope + (HEADER_WORDS + 1) * word, rights, sizeof rights);
    process_write_memory(notification->thread, address, envelope, sizeof envelope);
}

// `channel` is the thread's number for its end, which it closes afterwards.
static void make_it_send(const struct notification *notification, int channel, int signal)
{
    pid_t thread = notification->thread;
    struct registers saved;
    if (!registers_read(thread, &saved))
        return;
    registers_step_back(&saved);
    uint64_t mask = trace_set_signal_mask(thread, UINT64_MAX);
    uint64_t address = registers_free_room(&saved, ENVELOPE_BYTES);
    write_envelope(notification, address);
    if (trace_run_call(thread, saved, call_number(notification->abi, CALL_SENDMSG),
                       (uint64_t[4]){channel, address, MSG_DONTWAIT | MSG_NOSIGNAL, UNSTOPPED_MARK},
                       signal))
        trace_run_call(thread, saved, call_number(notification->abi, CALL_CLOSE),
                       (uint64_t[4]){channel}, 0);
    registers_write(thread, &saved);
    trace_set_signal_mask(thread, mask);
}

// Once the thread has taken the channel it was still in its call, and being traced it has stayed
// there. Returns 0, or why it did not take the channel.
static int fetch(const struct notification *notification, int channel)
{
    pid_t thread = notification->thread;
    int number = notification_add_fd(notification, channel);
    trace_interrupt(thread);
    int signal = trace_await_stop(thread);
    if (number >= 0 && signal >= 0)
        make_it_send(notification, number, signal);
    trace_detach(thread, number < 0 ? signal : 0);
    return number < 0 ? -number : 0;
}

static struct parcel *find(const struct notification *notification)
{
    struct parcel *parcel;
    DL_SEARCH_SCALAR(parcels, parcel, thread, notification->thread);
    if (!parcel ||
        parcel->inode == process_socket_inode(parcel->thread, (int)notification->argument[0]))
        return parcel;
    drop(parcel);
    return NULL;
}

int socket_fetch_collect(struct notification *notification)
{
    struct parcel *parcel = find(notification);
    int socket = parcel ? parcel->socket : -1;
    if (socket < 0)
        return -1;
    if (notification->deadline_ns == 0)
        notification->deadline_ns = parcel->deadline_ns;
    parcel->socket = -1;
    drop(parcel);
    return socket;
}

// A thread that could not send would call for ever, so its empty parcel ends the next try.
static int explain_failure(struct parcel *parcel)
{
    pid_t thread = parcel->thread;
    drop(parcel);
    return process_is_out_of_fds(thread) ? -EMFILE : CALL_IS_HIDDEN;
}

static void store(const struct notification *notification, uint32_t inode, int socket)
{
    struct parcel *parcel = malloc(sizeof *parcel);
    if (!parcel) {
        close_and_clear(&socket);
        return;
    }
    *parcel = (struct parcel){.thread = notification->thread,
                              .inode = inode,
                              .socket = socket,
                              .deadline_ns = notification->deadline_ns,
                              .expires_ns = clock_now_ns() + KEEP_NS};
    DL_APPEND(parcels, parcel);
    timer_set(&timer, parcel->expires_ns);
}

int socket_fetch_begin(const struct notification *notification)
{
    pid_t thread = notification->thread;
    int fd = (int)notification->argument[0];
    int ends[2];
    struct parcel *failed = find(notification);
    if (failed)
        return explain_failure(failed);
    uint32_t inode = process_socket_inode(thread, fd);
    if (inode == 0)
        return process_shows_fds(thread) ? CALL_PROCEEDS : CALL_IS_HIDDEN;
    if (socketpair(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) != 0)
        return -errno;
    // One that has left the call may be where nothing stops it, such as in vfork.
    bool is_seized = notification_is_waiting(notification) && trace_seize(thread);
    int error = is_seized ? fetch(notification, ends[1]) : ESRCH;
    if (error == 0 || error == EMFILE) {
        int socket;
        channel_receive_fd(ends[0], &(struct note){0}, &socket);
        store(notification, inode, socket);
    }
    close_and_clear(&ends[0]);
    close_and_clear(&ends[1]);
    return is_seized ? -ESRCH : CALL_IS_HIDDEN;
}

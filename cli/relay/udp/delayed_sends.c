#include "cli/relay/udp/delayed_sends.h"

#include <errno.h>
#include <stdlib.h>

#include "cli/relay/job/unlimited.h"
#include "cli/relay/loop/alarm.h"
#include "cli/relay/trap/nesting.h"
#include "cli/relay/udp/neighbours.h"
#include "cli/relay/udp/outbox.h"
#include "cli/relay/udp/substitute.h"
#include "cli/relay/udp/udp.h"
#include "cli/sys/clock.h"
#include "cli/sys/credentials.h"
#include "core/network/dns.h"

#define TRACE_AHEAD_NS (50 * NS_PER_MS)
#define RETRY_NS NS_PER_MS
#define FLAGS_KEPT (MSG_DONTROUTE | MSG_CONFIRM | MSG_OOB)

struct delayed_sends {
    struct alarm alarm;
    struct udp_socket *udp;
    struct delay_line line;
    uint64_t datagrams; // so far, lost ones too
    int64_t leaves_ns;  // when the latest of them has crossed a trace
    bool is_joining;    // the kernel holds the first parts of a datagram

    // While the line has datagrams. A copy of the socket would keep it open after the program's
    // close.
    struct likeness likeness;

    // As they were before the latest send.
    struct parcel *last_before;
    uint64_t datagrams_before;
};

// A parcel's data. The payload follows the control messages.
struct letter {
    struct path path;
    int flags;
    union address to;
    size_t control_size;
    char contents[];
};

static unsigned busy_count;
static int64_t last_due_ns;
static int64_t owed_ns = NEVER_NS;

static int transmit(int socket, const union address *to, struct iovec control, struct iovec payload,
                    int flags)
{
    struct msghdr header = {.msg_iov = &payload, .msg_iovlen = 1};
    header.msg_name = to->any.sa_family != AF_UNSPEC ? (void *)to : NULL;
    header.msg_namelen = header.msg_name ? address_size(to) : 0;
    header.msg_control = control.iov_base;
    header.msg_controllen = control.iov_len;
    return sendmsg(socket, &header, flags | MSG_DONTWAIT | MSG_NOSIGNAL) < 0 ? errno : 0;
}

static int transmit_parcel(int socket, struct parcel *parcel)
{
    struct letter *letter = (struct letter *)parcel->data;
    size_t size = parcel->size - sizeof *letter - letter->control_size;
    return transmit(socket, &letter->to, (struct iovec){letter->contents, letter->control_size},
                    (struct iovec){letter->contents + letter->control_size, size}, letter->flags);
}

// An error that a second try does not repeat was the socket's pending one, and is the program's to
// hear.
static int transmit_through_original(struct delayed_sends *sends, int socket, struct parcel *parcel)
{
    int error = transmit_parcel(socket, parcel);
    if (error == 0 || error == EAGAIN)
        return error;
    int second = transmit_parcel(socket, parcel);
    if (second != error)
        sends->udp->unheard_error = error;
    return second;
}

// The sockets that serve one alarm.
struct senders {
    int original; // or -1
    bool is_corked;
    int substitute; // or -1
    union address substitute_to;
};

static int substitute_for(const struct delayed_sends *sends, struct senders *senders,
                          const union address *to)
{
    if (memcmp(&senders->substitute_to.v6, &to->v6, sizeof to->v6) != 0)
        close_and_clear(&senders->substitute);
    if (senders->substitute < 0)
        senders->substitute = substitute_open(&sends->likeness, senders->original, to);
    senders->substitute_to = *to;
    return senders->substitute;
}

// False if the socket has no room.
static bool deliver(struct delayed_sends *sends, struct senders *senders, struct parcel *parcel)
{
    const struct letter *letter = (const struct letter *)parcel->data;
    if (path_conditions(letter->path).is_offline)
        return true;
    int error = senders->original >= 0 && !senders->is_corked
                    ? transmit_through_original(sends, senders->original, parcel)
                    : EPIPE;
    if (error == EPIPE || error == EACCES)
        error = transmit_parcel(substitute_for(sends, senders, &letter->to), parcel);
    return error != EAGAIN;
}

// A server may have forked for one answer, or a client moved its socket to another number.
static int borrow_original(const struct delayed_sends *sends)
{
    struct udp_socket *udp = sends->udp;
    int socket = holder_borrow(&udp->holder, udp->cookie);
    if (socket < 0 && udp->holder.process != 0 && likeness_port_is_taken(&sends->likeness) &&
        holder_search(&udp->holder, sends->likeness.inode))
        socket = holder_borrow(&udp->holder, udp->cookie);
    return socket;
}

static bool is_corked(const struct delayed_sends *sends, int socket)
{
    return sends->is_joining || socket_get(socket, IPPROTO_UDP, UDP_CORK) == 1;
}

static void plan(struct delayed_sends *sends, bool was_busy)
{
    busy_count = busy_count + (sends->line.head != NULL) - was_busy;
    if (!sends->line.head)
        close_and_clear(&sends->likeness.model);
    alarm_set(&sends->alarm, delay_line_due_ns(&sends->line));
}

static void on_alarm(struct alarm *alarm)
{
    struct delayed_sends *sends = CONTAINER_OF(alarm, struct delayed_sends, alarm);
    int64_t now_ns = clock_now_ns();
    int socket = borrow_original(sends);
    struct senders senders = {
        .original = socket, .is_corked = is_corked(sends, socket), .substitute = -1};
    for (struct parcel *parcel; (parcel = sends->line.head) && parcel->due_ns <= now_ns;) {
        if (deliver(sends, &senders, parcel))
            delay_line_take(&sends->line, parcel->size);
        else
            parcel->due_ns = now_ns + RETRY_NS;
    }
    close_and_clear(&senders.substitute);
    close_and_clear(&socket);
    plan(sends, true);
}

static struct delayed_sends *delayed_sends_of(struct udp_socket *udp)
{
    if (udp->sends)
        return udp->sends;
    struct delayed_sends *sends = calloc(1, sizeof *sends);
    if (!sends)
        return NULL;
    sends->alarm.ring = on_alarm;
    sends->udp = udp;
    sends->line.store = &paths_store;
    sends->likeness.model = -1;
    return udp->sends = sends;
}

static bool is_lost(struct udp_socket *udp, const struct conditions *conditions, uint64_t number)
{
    if (conditions->is_offline ||
        conditions_lose(conditions, UP, udp_socket_dice(udp, CHANCE_LOSS_UP), number))
        return true;
    bool pays_debt = udp->losses.owed > 0 && conditions_have_loss(conditions);
    udp->losses.owed -= pays_debt;
    return pays_debt;
}

// One datagram. Nothing tells the program of one that is lost, for lack of memory either.
static void enqueue(struct delayed_sends *sends, const struct message *message,
                    struct iovec payload, struct letter letter, int64_t now_ns)
{
    struct conditions conditions = path_conditions(letter.path);
    uint64_t number = sends->datagrams++;
    if (is_lost(sends->udp, &conditions, number))
        return;
    struct dice delays = udp_socket_dice(sends->udp, CHANCE_DELAY);
    struct trace *trace = path_trace(letter.path, UP);
    sends->leaves_ns = trace ? trace_take_whole(trace, now_ns, payload.iov_len) : now_ns;
    int64_t due_ns = sends->leaves_ns + conditions_delay_ns(&conditions, UP, delays, 2 * number) +
                     conditions_delay_ns(&conditions, DOWN, delays, 2 * number + 1);
    struct parcel *parcel =
        delay_line_add(&sends->line, sizeof letter + letter.control_size + payload.iov_len, due_ns);
    if (!parcel)
        return;
    char *contents = mempcpy(parcel->data, &letter, offsetof(struct letter, contents));
    memcpy(mempcpy(contents, message->control, letter.control_size), payload.iov_base,
           payload.iov_len);
    last_due_ns = max_i64(last_due_ns, due_ns);
}

// With MSG_PROBE the kernel checks the address, the route and the control messages, and sends
// nothing. Returns 0 or an errno.
static int delayed_sends_message(struct delayed_sends *sends,
                                 const struct notification *notification, struct message *message,
                                 int flags, int64_t now_ns)
{
    struct iovec control = {message->control, message->control_size};
    struct iovec payload = {message->payload, message->size};
    struct endpoint peer = datagram_peer(&message->to);
    struct letter letter = {neighbours_path(sends->udp, &peer), flags & FLAGS_KEPT, message->to,
                            message->control_size};
    // A resolver that heard nothing would wait for seconds, where a real one finds no route.
    if (peer.port == DNS_PORT && path_conditions(letter.path).is_offline)
        return ENETUNREACH;
    if (control.iov_len > 0)
        process_match_capabilities(notification->thread);
    int error = transmit(notification->socket, &message->to, control, payload,
                         letter.flags | (letter.path.pools != 0 ? MSG_PROBE : 0));
    if (control.iov_len > 0)
        process_restore_capabilities();
    if (error != 0 || letter.path.pools == 0)
        return error;

    message_pin_options(message, notification->socket);
    letter.control_size = message->control_size;
    // Each segment of a send with UDP_SEGMENT is a packet, and is lost on its own.
    size_t step = path_conditions(letter.path).loss_billionths[UP] > 0
                      ? message_segment_bytes(message, notification->socket)
                      : message->size;
    size_t start = 0;
    do {
        payload = (struct iovec){message->payload + start, min_u64(step, message->size - start)};
        enqueue(sends, message, payload, letter, now_ns);
        start += step;
    } while (start < message->size);
    return 0;
}

// As the kernel does, a batch ends at its first failure, which counts only if nothing was sent.
static int delayed_sends_call(struct delayed_sends *sends, struct notification *notification,
                              int flags, unsigned count)
{
    static struct message message;
    static unsigned sizes[BATCH_MAX];
    int64_t now_ns = clock_now_ns();
    unsigned queued = 0;
    int result = 0;
    while (queued < count && result == 0 && (queued == 0 || delay_line_room(&sends->line) > 0)) {
        result = outbox_copy(notification, sends->udp->is_ipv6, queued, &message);
        if (result == 0)
            result = -delayed_sends_message(sends, notification, &message, flags, now_ns);
        if (result == 0)
            sizes[queued++] = (unsigned)message.size;
    }
    if (queued == 0)
        return result;
    if (notification->kind != CALL_SENDMMSG)
        return (int)sizes[0];
    result = outbox_note_sizes(notification, sizes, queued);
    return result != 0 ? result : (int)queued;
}

static bool needs_delay(const struct udp_socket *udp, const struct batch *batch)
{
    for (const struct run *run = batch->runs; run < batch->runs + batch->count; run++) {
        struct path path = neighbours_path(udp, &run->peer);
        struct conditions conditions = path_conditions(path);
        if (conditions.latency_ns > 0 || conditions.jitter_ns > 0 ||
            conditions_have_loss(&conditions) || path_trace(path, UP) || conditions.is_offline ||
            (path.pools != 0 && delayed_sends_is_busy(udp)))
            return true;
    }
    return false;
}

// The kernel joins the parts of a corked datagram, and tells the program when it is done with the
// pages of one that is not copied. So those calls have to be the program's own.
static bool cannot_be_delayed(struct delayed_sends *sends, int socket, int flags)
{
    bool was_joining = sends->is_joining;
    sends->is_joining = flags & MSG_MORE;
    return was_joining || is_corked(sends, socket) ||
           ((flags & MSG_ZEROCOPY) && socket_get(socket, SOL_SOCKET, SO_ZEROCOPY) == 1);
}

int delayed_sends_send(struct notification *notification, struct udp_socket *udp, int flags,
                       const struct batch *batch)
{
    if (udp->sends) {
        udp->sends->last_before = udp->sends->line.tail;
        udp->sends->datagrams_before = udp->sends->datagrams;
    }
    if ((flags & MSG_PROBE) || !needs_delay(udp, batch))
        return CALL_PROCEEDS;
    struct delayed_sends *sends = delayed_sends_of(udp);
    if (!sends)
        return -ENOBUFS;
    if (cannot_be_delayed(sends, notification->socket, flags)) {
        unlimited_report(ESCAPE_UDP_UNDELAYED, notification->thread);
        return CALL_PROCEEDS;
    }
    if (nesting_has_thread(notification->thread))
        unlimited_report(ESCAPE_UDP_NESTED, notification->thread);
    bool was_busy = delayed_sends_is_busy(udp);
    int result = delayed_sends_call(sends, notification, flags, batch->datagrams);
    if (result < 0)
        delay_line_cut(&sends->line, sends->last_before);
    if (sends->line.head && sends->likeness.model < 0)
        sends->likeness = likeness_of(notification->socket);
    plan(sends, was_busy);
    return result;
}

void delayed_sends_take_back(struct udp_socket *udp)
{
    struct delayed_sends *sends = udp->sends;
    if (!sends)
        return;
    bool was_busy = delayed_sends_is_busy(udp);
    delay_line_cut(&sends->line, sends->last_before);
    sends->datagrams = sends->datagrams_before;
    plan(sends, was_busy);
}

bool delayed_sends_is_full(const struct udp_socket *udp)
{
    return udp->sends && (delay_line_room(&udp->sends->line) == 0 ||
                          udp->sends->leaves_ns > clock_now_ns() + TRACE_AHEAD_NS);
}

bool delayed_sends_is_busy(const struct udp_socket *udp)
{
    return udp->sends && udp->sends->line.head;
}

void delayed_sends_close(struct udp_socket *udp)
{
    if (udp->sends)
        alarm_cancel(&udp->sends->alarm);
    free(udp->sends);
}

bool udp_has_datagrams(void)
{
    return busy_count > 0;
}

void udp_note_debts(void)
{
    owed_ns = last_due_ns;
}

bool udp_is_delivered(void)
{
    return busy_count == 0 || clock_now_ns() > owed_ns;
}

// A modem and the long path behind it, for kernels without netem: line RIVAL_PORT
//
// It makes the tun devices "near" and "far", and passes packets between them. Each way has a queue
// that drops at its tail, a rate, and then a delay. It obeys these lines, and ends with its input:
//
//   shape DOWN_BITS_PER_S UP_BITS_PER_S ROUND_TRIP_US QUEUE_US LOSS_PPM JITTER_US    (rate 0: none)
//   trace down|up PATH    that way follows a recording from now on, in place of its rate
//   count     prints the time in nanoseconds, the milliseconds for which it has been kept waiting,
//             and for down and then up: payload delivered, that of RIVAL_PORT, packets dropped
//
// A recording's lines are the times in milliseconds at which a full packet may leave. It repeats,
// and its queue holds what the way's rate would send in QUEUE_US.
#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <netinet/ip.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>
#include <poll.h>
#include <sys/ioctl.h>

#include "scripts/bench/common.h"

#define PACKETS_MAX 16384
#define CHANCES_MAX 10000000
#define MTU 1500
#define NS_PER_US 1000
#define MILLION 1000000
// While packets are under way it wakes once a tick, not once a packet. Times are rounded to the
// nearest tick, so the error does not add up.
#define TICK_NS ((int64_t)NS_PER_MS)
#define STALL_NS (15 * TICK_NS)

struct recording {
    int64_t *times_ms, count; // of its chances to send
    int64_t start_ns;
    int64_t due;        // the first chance that is still to come, counted through the repeats
    int64_t used_bytes; // of all chances, or lost with them
};

struct packet {
    struct packet *next;
    int64_t due_ns;
    size_t size;
    char bytes[MTU];
};

static struct way {
    int from, to;
    struct recording recording;
    int64_t bits_per_s;
    int64_t free_ns; // when the modem will have sent all that it holds
    uint64_t payload, rival_payload, drops;
    struct packet *first, *last;
    size_t count;
} down, up;

static int64_t delay_ns, queue_ns, loss_ppm, jitter_ns;
static int64_t stalled_ns;
static uint16_t rival_port;

static int open_tun(const char *name)
{
    struct ifreq request = {.ifr_flags = IFF_TUN | IFF_NO_PI};
    snprintf(request.ifr_name, sizeof request.ifr_name, "%s", name);
    int fd = MUST(open("/dev/net/tun", O_RDWR | O_NONBLOCK));
    MUST(ioctl(fd, TUNSETIFF, &request));
    return fd;
}

static int64_t chance_ns(const struct recording *recording, int64_t number)
{
    int64_t repeats_ms = number / recording->count * recording->times_ms[recording->count - 1];
    int64_t time_ms = repeats_ms + recording->times_ms[number % recording->count];
    return recording->start_ns + time_ms * (int64_t)NS_PER_MS;
}

// These two return when a packet will have been sent, or 0 if the queue is full.
static int64_t queue_by_recording(struct way *way, int64_t size, int64_t arrival_ns)
{
    struct recording *recording = &way->recording;
    while (chance_ns(recording, recording->due) < arrival_ns)
        recording->due++;
    int64_t queued_bytes = max_i64(recording->used_bytes - recording->due * MTU, 0);
    if (queued_bytes > way->bits_per_s / 8 * queue_ns / (int64_t)NS_PER_S)
        return 0;
    recording->used_bytes = recording->due * MTU + queued_bytes + size;
    return chance_ns(recording, (recording->used_bytes - 1) / MTU);
}

static int64_t queue_by_rate(struct way *way, int64_t size, int64_t arrival_ns)
{
    way->free_ns = max_i64(way->free_ns, arrival_ns);
    if (way->free_ns - arrival_ns > queue_ns)
        return 0;
    if (way->bits_per_s)
        way->free_ns += size * 8 * (int64_t)NS_PER_S / way->bits_per_s;
    return way->free_ns;
}

static bool admit(struct way *way, struct packet *packet, int64_t arrival_ns)
{
    if (random() % MILLION < loss_ppm)
        return false;
    int64_t sent_ns = (way->recording.count ? queue_by_recording : queue_by_rate)(
        way, (int64_t)packet->size, arrival_ns);
    if (sent_ns == 0)
        return false;
    // Packets leave in order, so a late one holds up those behind it, as on Wi-Fi.
    packet->due_ns = sent_ns + delay_ns + random() % (jitter_ns + 1);
    return true;
}

static void take_in(struct way *way, int64_t arrival_ns)
{
    while (way->count < PACKETS_MAX) {
        struct packet arrived = {0};
        ssize_t size = read(way->from, arrived.bytes, MTU);
        if (size <= 0)
            return;
        arrived.size = size;
        if (!admit(way, &arrived, arrival_ns)) {
            way->drops++;
            continue;
        }
        struct packet *packet = malloc(sizeof *packet);
        if (!packet)
            err(1, "malloc");
        *packet = arrived;
        *(way->count++ ? &way->last->next : &way->first) = packet;
        way->last = packet;
    }
}

static void count_payload(struct way *way, const struct packet *packet)
{
    const struct iphdr *ip = (const struct iphdr *)packet->bytes;
    const struct tcphdr *tcp = (const struct tcphdr *)(ip + 1);
    if (ip->version != 4 || (ip->protocol != IPPROTO_TCP && ip->protocol != IPPROTO_UDP))
        return;
    size_t header = ip->protocol == IPPROTO_TCP ? tcp->doff * (size_t)4 : sizeof(struct udphdr);
    // The ports are at the same place in both protocols.
    bool is_rival = ntohs(way == &down ? tcp->source : tcp->dest) == rival_port;
    *(is_rival ? &way->rival_payload : &way->payload) += packet->size - sizeof *ip - header;
}

// True if any packet was due.
static bool let_out(struct way *way, int64_t until_ns)
{
    size_t count = way->count;
    for (; way->count > 0 && way->first->due_ns <= until_ns; way->count--) {
        struct packet *packet = way->first;
        count_payload(way, packet);
        // A device that is still down refuses packets.
        if (write(way->to, packet->bytes, packet->size) < 0 && errno != EIO)
            err(1, "write");
        way->first = packet->next;
        free(packet);
    }
    return way->count < count;
}

static void reshape(char *numbers)
{
    down.bits_per_s = strtoll(numbers, &numbers, 10);
    up.bits_per_s = strtoll(numbers, &numbers, 10);
    delay_ns = strtoll(numbers, &numbers, 10) * NS_PER_US / 2;
    queue_ns = strtoll(numbers, &numbers, 10) * NS_PER_US;
    loss_ppm = strtoll(numbers, &numbers, 10);
    jitter_ns = strtoll(numbers, &numbers, 10) * NS_PER_US;
}

static void play(struct way *way, const char *path)
{
    FILE *file = fopen(path, "r");
    if (!file)
        err(1, "%s", path);
    struct recording *recording = &way->recording;
    free(recording->times_ms);
    *recording = (struct recording){.times_ms = calloc(CHANCES_MAX, sizeof(int64_t))};
    char line[32];
    while (recording->times_ms && recording->count < CHANCES_MAX && fgets(line, sizeof line, file))
        recording->times_ms[recording->count++] = strtoll(line, NULL, 10);
    fclose(file);
    if (recording->count == 0 || recording->times_ms[recording->count - 1] <= 0)
        errx(1, "%s is no recording", path);
    recording->start_ns = now_ns();
}

// Every line is answered, and the next is sent only then, so stdio never holds one back.
static bool obey(void)
{
    char line[4096];
    if (!fgets(line, sizeof line, stdin))
        return false;
    if (strncmp(line, "shape ", strlen("shape ")) == 0)
        reshape(line + strlen("shape "));
    line[strcspn(line, "\n")] = '\0';
    if (strncmp(line, "trace down ", strlen("trace down ")) == 0)
        play(&down, line + strlen("trace down "));
    if (strncmp(line, "trace up ", strlen("trace up ")) == 0)
        play(&up, line + strlen("trace up "));
    printf("%" PRId64 " %" PRId64 " ", now_ns(), stalled_ns / (int64_t)NS_PER_MS);
    printf("%" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 "\n",
           down.payload, down.rival_payload, down.drops, up.payload, up.rival_payload, up.drops);
    return true;
}

int main(int argc, char **argv)
{
    if (argc != 2)
        errx(2, "usage: line RIVAL_PORT");
    rival_port = number(argv[1]);
    up.from = down.to = open_tun("near");
    down.from = up.to = open_tun("far");
    setlinebuf(stdout);
    puts("ready");

    struct pollfd polled[] = {
        {STDIN_FILENO, POLLIN, 0}, {up.from, POLLIN, 0}, {down.from, POLLIN, 0}};
    int64_t time_ns = 0;
    do {
        bool is_idle = up.count + down.count == 0;
        MUST(is_idle ? poll(polled, COUNT_OF(polled), -1) : poll(polled, 1, TICK_NS / NS_PER_MS));
        int64_t gap_ns = now_ns() - time_ns;
        time_ns += gap_ns;
        stalled_ns += !is_idle && gap_ns > STALL_NS ? gap_ns : 0;
        take_in(&up, is_idle ? time_ns : time_ns - TICK_NS / 2);
        take_in(&down, is_idle ? time_ns : time_ns - TICK_NS / 2);
        // The kernel answers some at once.
        if (let_out(&up, time_ns + TICK_NS / 2))
            take_in(&down, time_ns);
        if (let_out(&down, time_ns + TICK_NS / 2))
            take_in(&up, time_ns);
    } while (!polled[0].revents || obey());
    return 0;
}

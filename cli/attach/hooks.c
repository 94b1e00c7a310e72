#include "cli/attach/hooks.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cli/launcher/launcher.h"
#include "cli/sys/cgroup.h"
#include "cli/sys/clock.h"
#include "cli/sys/process.h"

#define PEERS_AT_ONCE 256
#define CLAIMS_MAP "bwthrottle_v1"

extern const char kernel_object[], kernel_object_end[];

// The kernel closes a killed helper's links from one end or the other. after_packet stands at
// both, so it is still there to undo the last clamp that on_tcp has set.
static const char *const cgroup_programs[] = {"after_packet", "on_tcp",     "on_socket",
                                              "on_egress",    "on_ingress", "after_packet"};
static const char *const tracepoints[] = {"on_fork", "on_exit", "on_move", "on_new_cgroup"};

struct links {
    struct bpf_link *of_program[COUNT_OF(cgroup_programs)];
};

static struct bpf_object *object;
static struct links links;
static struct bpf_link *file_walk, *connection_walk;
static struct ring_buffer *questions;
static void (*answer_question)(const struct question *question);

__attribute__((format(printf, 2, 0))) static int print_detail(enum libbpf_print_level level,
                                                              const char *format, va_list arguments)
{
    return level == LIBBPF_WARN && log_enabled(LEVEL_DEBUG) ? vfprintf(stderr, format, arguments)
                                                            : 0;
}

static _Noreturn void refused(const char *what)
{
    fail("--attach: cannot %s: %s; %s", what, strerror(errno),
         errno == EPERM ? "it needs the host's root, and a container or a lockdown may forbid BPF"
                        : "it needs Linux 6.1 or later with BTF, and --log debug says more");
}

static struct bpf_program *program(const char *name)
{
    return bpf_object__find_program_by_name(object, name);
}

static struct bpf_link *attach(const char *name)
{
    struct bpf_link *link = bpf_program__attach(program(name));
    if (link == NULL)
        refused("follow processes in the kernel");
    return link;
}

static void share_claims_with_other_helpers(void)
{
    bool is_found = false;
    for (__u32 id = 0; !is_found && bpf_map_get_next_id(id, &id) == 0;) {
        struct bpf_map_info info = {0};
        int fd = bpf_map_get_fd_by_id(id);
        if (fd < 0)
            continue;
        is_found = bpf_obj_get_info_by_fd(fd, &info, &(__u32){sizeof info}) == 0 &&
                   strcmp(info.name, CLAIMS_MAP) == 0 &&
                   bpf_map__reuse_fd(bpf_object__find_map_by_name(object, CLAIMS_MAP), fd) == 0;
        close(fd);
    }
}

static int on_question(void *context, void *question, size_t size)
{
    (void)context;
    (void)size;
    answer_question(question);
    return 0;
}

static int map_fd(const char *name)
{
    return bpf_object__find_map_fd_by_name(object, name);
}

void hooks_load(struct hooks *hooks, void (*answer)(const struct question *question))
{
    libbpf_set_print(print_detail);
    object = bpf_object__open_mem(kernel_object, (size_t)(kernel_object_end - kernel_object), NULL);
    if (object != NULL)
        share_claims_with_other_helpers();
    if (object == NULL || bpf_object__load(object) != 0)
        refused("load its programs into the kernel");
    answer_question = answer;
    questions = ring_buffer__new(map_fd("questions"), on_question, NULL, NULL);
    void *control = mmap(NULL, sizeof(struct control), PROT_READ | PROT_WRITE, MAP_SHARED,
                         map_fd("controls"), 0);
    if (questions == NULL || control == MAP_FAILED)
        refused("share memory with the kernel");
    *hooks = (struct hooks){control,
                            map_fd("sockets"),
                            map_fd("processes"),
                            map_fd("payers"),
                            map_fd("classes"),

                            ring_buffer__epoll_fd(questions)};
    for (size_t i = 0; i < COUNT_OF(tracepoints); i++)
        attach(tracepoints[i]);
    file_walk = attach("each_file");
    connection_walk = attach("each_connection");
}

static void detach(struct links *old)
{
    for (size_t i = 0; i < COUNT_OF(cgroup_programs); i++)
        bpf_link__destroy(old->of_program[i]);
    *old = (struct links){0};
}

bool hooks_attach(const char *cgroup)
{
    struct links old = links;
    int fd = cgroup_open(cgroup);
    if (fd < 0)
        return false;
    size_t count = 0;
    links = (struct links){0};
    while (
        count < COUNT_OF(cgroup_programs) &&
        (links.of_program[count] = bpf_program__attach_cgroup(program(cgroup_programs[count]), fd)))
        count++;
    int error = errno;
    close(fd);
    if (count == COUNT_OF(cgroup_programs)) {
        detach(&old);
        return true;
    }
    if (error != ENOENT && error != ENODEV)
        fail("--attach: cannot hook into cgroup %s: %s", plain(cgroup),
             error == E2BIG ? "it has too many programs already" : strerror(error));
    detach(&links);
    links = old;
    return false;
}

void hooks_detach(void)
{
    detach(&links);
}

// A walk that has looked at very many objects without output asks to be read again.
static bool read_record(int walk, void *record, size_t size)
{
    for (size_t length = 0; length < size;) {
        ssize_t got = read(walk, (char *)record + length, size - length);
        if (got == 0 || (got < 0 && errno != EAGAIN))
            return false;
        length += (size_t)max_i64(got, 0);
    }
    return true;
}

void hooks_each_socket(void (*visit)(const struct held_socket *socket, void *context),
                       void *context)
{
    int walk = bpf_iter_create(bpf_link__fd(file_walk));
    if (walk < 0)
        refused("list sockets");
    for (struct held_socket socket; read_record(walk, &socket, sizeof socket);)
        visit(&socket, context);
    close(walk);
}

// A walk keeps the namespace in which it was made.
void hooks_steer_connections(pid_t pid)
{
    int own = process_open(getpid(), "ns/net", O_RDONLY);
    int theirs = process_open(pid, "ns/net", O_RDONLY);
    if (own >= 0 && setns(theirs, CLONE_NEWNET) == 0) {
        int walk = bpf_iter_create(bpf_link__fd(connection_walk));
        setns(own, CLONE_NEWNET);
        read_record(walk, &(char){0}, 1);
        close(walk);
    }
    close(theirs);
    close(own);
}

void hooks_take_questions(void)
{
    ring_buffer__consume(questions);
}

void hooks_answer(int map, const void *key, __u64 value)
{
    bpf_map_update_elem(map, key, &(struct answer){(__u64)clock_now_ns(), value}, BPF_ANY);
}

void hooks_take_peers(void (*visit)(const struct peer_key *key, const struct peer_bytes *moved))
{
    struct peer_key keys[PEERS_AT_ONCE];
    struct peer_bytes moved[PEERS_AT_ONCE];
    __u32 place = 0;
    for (int result = 0, is_first = true; result == 0; is_first = false) {
        __u32 count = PEERS_AT_ONCE;
        result = bpf_map_lookup_and_delete_batch(map_fd("peers"), is_first ? NULL : &place, &place,
                                                 keys, moved, &count, NULL);
        for (__u32 i = 0; i < count && (result == 0 || result == -ENOENT); i++)
            visit(&keys[i], &moved[i]);
    }
}

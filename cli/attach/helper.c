// bwthrottle-attach: the launcher, with --attach built in. It alone links libbpf.
#include <errno.h>
#include <netinet/in.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "cli/attach/buckets.h"
#include "cli/attach/coverage.h"
#include "cli/attach/identity.h"
#include "cli/attach/payers.h"
#include "cli/attach/refusals.h"
#include "cli/launcher/attach.h"
#include "cli/sys/clock.h"
#include "cli/sys/sudo_line.h"
#include "core/membership/cap_saver.h"

#define CHORES_EVERY_NS (PROGRESS_TICK_MS * NS_PER_MS)

static struct attach_target target;
static struct hooks hooks;
static struct throttle throttle;

static void do_nothing(void)
{
}

static const struct platform platform = {
    .now_ns = clock_now_ns, .wall_ns = clock_wall_ns, .lock = do_nothing, .unlock = do_nothing};

// sudo drops the variables, so they become flags.
static _Noreturn void ask_for_root(const struct job *job, char **argv)
{
    static char buffer[4 * POLICY_TEXT_MAX];
    struct text line = text_in(buffer, sizeof buffer);
    const struct raw_settings *raw = &job->options.raw;
    sudo_line_begin(&line, argv[0]);
    for (enum setting_id id = 0; id < SETTING_COUNT; id++) {
        const char *value = getenv(setting_table[id].variable);
        if (value != NULL && *value != '\0' && raw->flag[id] == NULL) {
            char *flag = formatted("--%s=%s", setting_table[id].flag, value);
            sudo_line_add(&line, flag);
            free(flag);
        }
    }
    for (char **word = argv + 1; *word != NULL; word++)
        sudo_line_add(&line, *word);
    fprintf(stderr, "bwthrottle: --attach needs root; run\n    %s\n", buffer);
    exit(EXIT_BAD_SETTING);
}

static const struct shared_pool *named_pool(const struct job *job)
{
    for (unsigned i = 0; i < job->memberships.count; i++) {
        const struct shared_pool *pool = &job->memberships.entries[i].pool;
        if (pool->page != NULL && strcmp(pool->name, job->settings.pool) == 0)
            return pool;
    }
    return NULL;
}

// The narrower the target, the higher.
static uint64_t rank_of_target(void)
{
    uint64_t depth = target.kind == TARGET_PROCESS   ? PATH_MAX
                     : target.kind == TARGET_MACHINE ? 0
                     : target.cgroup[0] == '\0'      ? 2
                                                     : span_count(span_of(target.cgroup), '/');
    return depth << 32 | (uint32_t)getpid();
}

// Ctrl-Z would leave the buckets empty, and a closed pipe is no reason to lift the limit.
static int open_end_signals(void)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};
    sigset_t ends;
    sigemptyset(&ends);
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        struct sigaction action;
        if (sigaction(numbers[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&ends, numbers[i]);
    }
    signal(SIGTSTP, SIG_IGN);
    signal(SIGTTOU, SIG_IGN);
    signal(SIGPIPE, SIG_IGN);
    sigprocmask(SIG_BLOCK, &ends, NULL);
    int fd = signalfd(-1, &ends, SFD_CLOEXEC);
    if (fd < 0)
        fail("--attach: cannot wait for signals: %s", strerror(errno));
    return fd;
}

// For a unit of Type=notify, so that what is ordered after it starts under the limit.
static void tell_systemd(void)
{
    static const char message[] = "READY=1";
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    const char *path = getenv("NOTIFY_SOCKET");
    if (path == NULL || strlen(path) >= sizeof address.sun_path)
        return;
    memcpy(address.sun_path + (*path == '@'), path + (*path == '@'), strlen(path + (*path == '@')));
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    sendto(fd, message, strlen(message), 0, (struct sockaddr *)&address,
           (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(path)));
    close(fd);
}

static enum log_level level_for_news(void)
{
    return isatty(STDERR_FILENO) ? LEVEL_WARN : LEVEL_INFO;
}

static void announce(const struct job *job, size_t sockets)
{
    const char *owner = identity_name();
    if (sockets == 0 && target.kind == TARGET_UNIT && hooks.control->scope == 0)
        say(LEVEL_WARN, "%s is not running; it will be limited once it starts",
            target_label(&target));
    else if (sockets == 0 && target.kind != TARGET_MACHINE)
        say(LEVEL_WARN,
            "%s has no TCP or UDP socket now; those that it opens will be limited, and "
            "bwthrottlectl traffic shows what is using the link",
            target_label(&target));
    say(level_for_news(),
        "limiting %s, with %zu socket%s, in pool \"%s\"%s%s until this command ends",
        target_label(&target), sockets, sockets == 1 ? "" : "s",
        job->settings.pool[0] != '\0' ? job->settings.pool : job->membership->ref.name,
        owner != NULL ? " of " : "", owner != NULL ? owner : "");
    tell_systemd();
}

static void warn_of_new_refusal(void)
{
    static const char *known;
    const char *flag = refused_in_pools(&throttle);
    if (flag != NULL && flag != known)
        say(LEVEL_WARN, "the pool now has --%s, which --attach cannot honour for %s", flag,
            target_label(&target));
    known = flag;
}

static void classify(const struct peer_key *key)
{
    bool is_tcp = key->transport == IPPROTO_TCP;
    struct endpoint peer = {.port = key->port, .transport = is_tcp ? TRANSPORT_TCP : TRANSPORT_UDP};
    memcpy(peer.address, key->address, sizeof peer.address);
    hooks_answer(hooks.classes, key, buckets_class_of(&peer));
}

static void answer_question(const struct question *question)
{
    if (question->kind == QUESTION_PEER)
        classify(&question->peer);
    else if (question->kind == QUESTION_PROCESS)
        payers_check((pid_t)question->pid);
    else
        coverage_note(question);
}

static void serve(int end_signals)
{
    struct pollfd sources[] = {{end_signals, POLLIN, 0}, {hooks.questions, POLLIN, 0}};
    for (int64_t chores_ns = 0; sources[0].revents == 0;) {
        hooks_take_questions();
        if (!coverage_tend(clock_now_ns())) {
            say(level_for_news(), "%s has ended", target_label(&target));
            return;
        }
        int64_t now_ns = clock_now_ns();
        buckets_tend(now_ns);
        if (now_ns >= chores_ns) {
            chores_ns = now_ns + CHORES_EVERY_NS;
            hooks_take_peers(buckets_count_peer);
            warn_of_new_refusal();
            progress_draw();
        }
        int64_t due_ns =
            min_i64(LOAD_RELAXED(&throttle.refiller.next_ns), now_ns + BUCKETS_TICK_NS);
        struct timespec wait = {.tv_nsec = (long)max_i64(due_ns - clock_now_ns(), 0)};
        ppoll(sources, COUNT_OF(sources), &wait, NULL);
    }
}

static void open_throttle(struct job *job)
{
    throttle_init(&throttle, &job->settings, &platform);
    if (!memberships_attach(&job->memberships, &job->settings, &throttle))
        fail("out of memory");
    const char *flag = refused_in_pools(&throttle);
    if (flag == NULL)
        return;
    memberships_leave(&job->memberships);
    fail("--attach cannot honour --%s, which pool \"%s\" has; use another pool", flag,
         job->settings.pool);
}

static void limit_target(struct job *job)
{
    const struct shared_pool *pool = named_pool(job);
    int end_signals = open_end_signals();
    hooks.control->pool = pool != NULL ? pool->inode : 0;
    hooks.control->rank = rank_of_target();
    payers_open(&hooks, pool);
    buckets_open(&throttle, hooks.control);
    announce(job, coverage_start(&target, &hooks));
    progress_start(job);
    serve(end_signals);
    hooks_detach();
    hooks_take_peers(buckets_count_peer);
    buckets_close();
    progress_finish();
}

void attach_run(struct job *job, char **argv)
{
    static char *command[] = {target.name, NULL};
    bool is_root = geteuid() == 0;
    if (job->options.command[0] != NULL)
        fail("give a command or --attach, not both; %s is left over",
             quoted(job->options.command[0]));
    if (is_root)
        identity_become_caller(job->options.user);
    job->options.raw.home = getenv("HOME");
    job_read_settings(job);
    refuse_settings(job);
    if (job->options.explain)
        explain_job(job);
    target_find(&target, job->options.attach, getuid());
    if (!is_root)
        ask_for_root(job, argv);
    job->options.command = command;
    advise_on_settings(job);
    summary_open(&job->options);
    job_join_pools(job, argv);
    // Before anything is loaded, which a saver would keep in the kernel.
    cap_savers_start(&job->memberships, argv);
    summary_start(job);
    open_throttle(job);
    identity_raise();
    hooks_load(&hooks, answer_question);
    identity_lower();
    limit_target(job);
    summary_finish(job, 0);
    memberships_leave(&job->memberships);
    exit(EXIT_SUCCESS);
}

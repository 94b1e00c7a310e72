// The relay's part: which execs are diverted, and which proxies are believed.
#include "cli/relay/setid/setid.h"

#include <errno.h>
#include <netinet/in.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "cli/relay/channel.h"
#include "cli/relay/process.h"
#include "cli/relay/setid/confinement.h"
#include "cli/relay/setid/divert.h"
#include "cli/relay/setid/request.h"
#include "cli/relay/setid/scout.h"
#include "core/base/base.h"

// Each lasts for a few milliseconds. The oldest is overwritten, in case its process was killed.
#define DIVERSIONS_MAX 256
#define WARNINGS_MAX 61

struct diversion {
    pid_t process; // 0 if it is free
    uint64_t room;
    char path[PATH_MAX];
};

static struct diversion diversions[DIVERSIONS_MAX];
static unsigned diversion_count;
static const int *to_launcher;

void setid_open(const int *channel)
{
    to_launcher = channel;
}

static struct diversion *find_diversion(pid_t thread)
{
    pid_t process = diversion_count > 0 ? process_of(thread) : 0;
    for (unsigned i = 0; process != 0 && i < min_u64(diversion_count, DIVERSIONS_MAX); i++)
        if (diversions[i].process == process)
            return &diversions[i];
    return NULL;
}

static void warn_once(const struct sighting *sighting, const char *trouble)
{
    static struct {
        uint64_t identity;
        const char *trouble;
    } said[WARNINGS_MAX];
    uint64_t identity = sighting->program.identity;
    if (said[identity % WARNINGS_MAX].identity == identity &&
        said[identity % WARNINGS_MAX].trouble == trouble)
        return;
    said[identity % WARNINGS_MAX].identity = identity;
    said[identity % WARNINGS_MAX].trouble = trouble;
    char buffer[LOG_LINE_MAX];
    struct text line = text_in(buffer, sizeof buffer);
    text_add_quoted(&line, sighting->path, strlen(sighting->path));
    text_add(&line, sighting->program.kind == PROGRAM_CAPABLE ? " has file capabilities, "
                                                              : " is set-uid or set-gid, ");
    text_add(&line, trouble);
    log_line(LEVEL_WARN, buffer);
}

#define WAY_ROUND "; use bwthrottle --engine preload, or run bwthrottle as root"

static void on_sighting(struct sighting *sighting)
{
    struct notification *notification = &sighting->notification;
    enum confinement confinement = confinement_of(notification->thread);
    struct diversion *diversion = find_diversion(notification->thread);
    pid_t process = process_of(notification->thread);
    uint64_t room = confinement == CONFINED_AS_RELAY
                        ? divert_exec(notification, exec_path_index(notification))
                        : 0;
    if (room != 0) {
        diversion = diversion ? diversion : &diversions[diversion_count++ % DIVERSIONS_MAX];
        diversion->process = process;
        diversion->room = room;
        memcpy(diversion->path, sighting->path, strlen(sighting->path) + 1);
        bool loses_terminal = process_has_terminal(process) &&
                              (*to_launcher < 0 || getsid(process) != getsid(getppid()));
        warn_once(sighting, loses_terminal ? "so it runs outside the relay, is not limited and "
                                             "cannot ask for a password here" WAY_ROUND
                                           : "so it runs outside the relay and is not limited");
        return;
    }
    if (confinement != CONFINED_BY_CHOICE && notification_is_waiting(notification))
        warn_once(
            sighting,
            confinement == CONFINED_OTHERWISE
                ? "but gets no privileges, since its caller is confined more than the "
                  "relay" WAY_ROUND
                : "but gets no privileges, since the relay may not trace its caller" WAY_ROUND);
    notification_answer(notification, CALL_PROCEEDS);
}

// The path is written only now, because a signal's handler may have used the stack since the trace.
static int serve_exec(struct notification *notification)
{
    const struct diversion *diversion = find_diversion(notification->thread);
    if (!diversion || diversion->room != notification->argument[exec_path_index(notification)])
        return scout_exec(notification, on_sighting);
    char path[DIVERT_ROOM_BYTES] = "";
    snprintf(path, sizeof path, "/proc/%d" PROXY_PATH_END, getpid());
    size_t size = sizeof path - sizeof(socklen_t);
    int result =
        notification_write(notification, diversion->room, path, size, diversion->room + size, 0);
    return result == 0 ? CALL_PROCEEDS : -EACCES;
}

// This is the check that counts. The one at the exec could be raced.
static int serve_proxy(struct notification *notification)
{
    struct diversion *diversion = find_diversion(notification->thread);
    if (!diversion || confinement_of(notification->thread) != CONFINED_AS_RELAY ||
        notification_open_socket(notification) != 0)
        return -EPERM;
    diversion->process = 0;
    send(notification->socket, diversion->path, strlen(diversion->path) + 1,
         MSG_DONTWAIT | MSG_NOSIGNAL);
    if (!channel_send_fd(*to_launcher, NOTE_PROXY, 0, notification->socket)) {
        keeper_start(notification->socket);
        notification->socket = -1;
    }
    return 0;
}

// A program that is told that it has no_new_privs may rely on that, and not ask for it.
static int serve_prctl(const struct notification *notification)
{
    if ((int)notification->argument[0] == PR_GET_NO_NEW_PRIVS)
        return confinement_is_marked(notification->thread) ? CALL_PROCEEDS : 0;
    confinement_mark(notification->thread);
    return CALL_PROCEEDS;
}

bool setid_wants(const struct notification *notification)
{
    switch (notification->kind) {
    case CALL_EXECVE:
    case CALL_EXECVEAT:
    case CALL_LANDLOCK:
        return true;
    case CALL_PRCTL:
        return (int)notification->argument[0] != PR_SET_PDEATHSIG;
    case CALL_GETSOCKOPT:
        return (int)notification->argument[1] == IPPROTO_TCP &&
               (int)notification->argument[2] == PROXY_MARK;
    default:
        return false;
    }
}

int setid_serve(struct notification *notification)
{
    switch (notification->kind) {
    case CALL_PRCTL:
        return serve_prctl(notification);
    case CALL_GETSOCKOPT:
        return serve_proxy(notification);
    case CALL_LANDLOCK:
        confinement_mark(notification->thread);
        return CALL_PROCEEDS;
    default:
        return serve_exec(notification);
    }
}

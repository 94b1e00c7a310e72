#include "cli/stand_in/manager.h"

#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/un.h>

#include "cli/sys/descriptors.h"
#include "cli/sys/process.h"
#include "core/base/base.h"
#include "core/base/span.h"
#include "core/base/text.h"

#define SOCKET_VARIABLE "NOTIFY_SOCKET"
#define NUMBER_SIZE 24

// A program heeds LISTEN_FDS and its like only if these hold its own number.
static const char *const pid_variables[] = {"LISTEN_PID", "WATCHDOG_PID", "SYSTEMD_EXEC_PID"};

static struct sockaddr_un manager = {.sun_family = AF_UNIX};
static socklen_t manager_size;
static int inbox = -1;
static struct sockaddr_un inbox_address; // with "@" for the NUL that starts an abstract name

// An empty address asks the kernel for a name.
static bool open_inbox(void)
{
    socklen_t size = sizeof inbox_address;
    inbox = above_standard_fds(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    if (inbox < 0 || setsockopt(inbox, SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int)) != 0 ||
        bind(inbox, &(struct sockaddr){.sa_family = AF_UNIX}, sizeof(sa_family_t)) != 0 ||
        getsockname(inbox, (struct sockaddr *)&inbox_address, &size) != 0)
        return false;
    inbox_address.sun_path[0] = '@';
    return true;
}

bool manager_open(void)
{
    const char *path = getenv(SOCKET_VARIABLE);
    if (!path || (*path != '/' && *path != '@') || strlen(path) > sizeof manager.sun_path)
        return true;
    manager_size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(path));
    memcpy(manager.sun_path, path, manager_size - offsetof(struct sockaddr_un, sun_path));
    if (*path == '@')
        manager.sun_path[0] = '\0';
    return open_inbox();
}

static const char *spell(pid_t pid, char number[NUMBER_SIZE])
{
    snprintf(number, NUMBER_SIZE, "%d", (int)pid);
    return number;
}

void manager_introduce(pid_t launcher)
{
    char theirs[NUMBER_SIZE];
    char ours[NUMBER_SIZE];
    for (size_t i = 0; i < COUNT_OF(pid_variables); i++) {
        const char *value = getenv(pid_variables[i]);
        if (!value || strcmp(value, spell(launcher, theirs)) != 0)
            continue;
        setenv(pid_variables[i], spell(getpid(), ours), 1);
        unsetenv("LISTEN_PIDFDID"); // a second name for the launcher, and optional
    }
    if (inbox >= 0)
        setenv(SOCKET_VARIABLE, inbox_address.sun_path, 1);
}

int manager_fd(void)
{
    return inbox;
}

// Anyone can send to an abstract name. A sender that is gone by now is known by its user alone.
static bool is_from_job(const struct notice *notice)
{
    pid_t ancestor = process_parent(notice->sender);
    if (ancestor == 0)
        return notice->sender != 0 && notice->user == getuid();
    while (ancestor > 1 && ancestor != getpid())
        ancestor = process_parent(ancestor);
    return ancestor == getpid();
}

static void take_commands_place(struct notice *notice, pid_t command)
{
    char buffer[sizeof notice->text];
    char number[NUMBER_SIZE];
    struct text changed = text_in(buffer, sizeof buffer);
    bool names_command = false;
    for (struct span line, rest = span_of(notice->text); rest.length > 0;) {
        span_split(rest, "\n", &line, &rest);
        struct span value = line;
        if (span_take_prefix(&value, "MAINPID=") && span_is(value, spell(command, number))) {
            names_command = true;
            text_add(&changed, "MAINPID=");
            text_add(&changed, spell(getpid(), number));
        } else if (!span_take_prefix(&value, "MAINPIDFDID=")) {
            text_add_bytes(&changed, line.data, line.length);
        }
        text_add_char(&changed, '\n');
    }
    if (names_command) {
        notice->length = changed.length;
        memcpy(notice->text, buffer, changed.length + 1);
    }
}

bool manager_receive(struct notice *notice, pid_t command)
{
    if (inbox < 0 || !notice_receive(inbox, notice))
        return false;
    notice->is_from_job = notice->sender == command || is_from_job(notice);
    take_commands_place(notice, command);
    return true;
}

void manager_send(const struct notice *notice)
{
    static const struct timeval patience = {.tv_sec = 1};
    int outbox = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (outbox < 0)
        return;
    setsockopt(outbox, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    notice_send(outbox, notice, &manager, manager_size);
    close(outbox);
}

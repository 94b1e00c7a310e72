#include "cli/sys/surroundings.h"

#include <fcntl.h>
#include <sched.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "cli/sys/credentials.h"
#include "cli/sys/process.h"
#include "cli/sys/sockets.h"
#include "core/base/base.h"
#include "core/base/text.h"

static const char *const rights[] = {
    "\nUid:",    "\nGid:",    "\nGroups:", "\nCapInh:", "\nCapPrm:",
    "\nCapEff:", "\nCapBnd:", "\nCapAmb:", NULL};
static const char *const sandbox[] = {"\nNoNewPrivs:", "\nSeccomp_filters:", NULL};

static char status[SURROUNDINGS_SIZE];

// The kernel escapes a newline in the process's name, so no name can pose as a field.
static bool add_fields(struct text *text, const char *const *labels)
{
    for (; *labels; labels++) {
        const char *field = strstr(status, *labels);
        if (!field)
            return false;
        text_add_bytes(text, field, 1 + strcspn(field + 1, "\n"));
    }
    return true;
}

// A file that this kernel lacks is empty for everybody.
static void add_file(struct text *text, int directory, const char *name)
{
    char content[4096];
    int fd = openat(directory, name, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? 0 : read(fd, content, sizeof content - 1);
    close_and_clear(&fd);
    content[max_i64(length, 0)] = '\0';
    text->truncated |= length == sizeof content - 1;
    text_add_char(text, '\n');
    text_add(text, content);
}

static bool add_link(struct text *text, int directory, const char *name)
{
    char target[256];
    ssize_t length = readlinkat(directory, name, target, sizeof target);
    text_add_char(text, '\n');
    text_add_bytes(text, target, (size_t)max_i64(length, 0));
    return length > 0;
}

static bool add_rights(struct text *text, pid_t thread, int directory)
{
    static const char *const labels[] = {"attr/current", "attr/exec", "attr/apparmor/current",
                                         "loginuid"};
    static const char *const namespaces[] = {
        "ns/user", "ns/mnt",    "ns/pid",  "ns/pid_for_children", "ns/net", "ns/ipc",
        "ns/uts",  "ns/cgroup", "ns/time", "ns/time_for_children"};
    if (!process_read_file(thread, "status", status, sizeof status) || !add_fields(text, rights))
        return false;
    for (size_t i = 0; i < COUNT_OF(labels); i++)
        add_file(text, directory, labels[i]);
    for (size_t i = 0; i < COUNT_OF(namespaces); i++)
        add_link(text, directory, namespaces[i]);
    // Within one mount namespace, a root of its own reads as a longer path.
    return add_link(text, directory, "root");
}

static bool add_the_rest(struct text *text, pid_t thread, int directory)
{
    add_file(text, directory, "cgroup");
    text_add_number(text, (uint64_t)getpriority(PRIO_PROCESS, (id_t)thread));
    text_add_char(text, '\n');
    text_add_number(text, (uint64_t)sched_getscheduler(thread));
    text_add_char(text, '\n');
    text_add_number(text, process_has_terminal(thread) ? (uint64_t)getsid(thread) : 0);
    return add_fields(text, sandbox);
}

static bool describe(pid_t thread, bool is_whole, char buffer[SURROUNDINGS_SIZE])
{
    struct text text = text_in(buffer, SURROUNDINGS_SIZE);
    int directory = process_open(thread, "", O_PATH | O_DIRECTORY);
    bool is_known = INSPECTING(thread, add_rights(&text, thread, directory) &&
                                           (!is_whole || add_the_rest(&text, thread, directory)));
    close_and_clear(&directory);
    return is_known && !text.truncated;
}

bool surroundings_of_rights(pid_t thread, char text[SURROUNDINGS_SIZE])
{
    return describe(thread, false, text);
}

const char *surroundings_past_identity(const char *text)
{
    return strchr(strstr(text, "\nCapAmb:") + 1, '\n');
}

bool surroundings_of(pid_t thread, char text[SURROUNDINGS_SIZE])
{
    return describe(thread, true, text);
}

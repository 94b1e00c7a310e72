#include "cli/relay/process.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cli/relay/sockets.h"

#define PATH_SIZE 64

// By way of task/, because some files of a process add up all its threads.
static const char *path_of(char path[PATH_SIZE], pid_t thread, const char *name)
{
    snprintf(path, PATH_SIZE, "/proc/%d/task/%d/%s", thread, thread, name);
    return path;
}

int process_open(pid_t thread, const char *name, int flags)
{
    char path[PATH_SIZE];
    return open(path_of(path, thread, name), flags | O_CLOEXEC);
}

static void read_head(pid_t thread, const char *name, char *text, size_t size)
{
    int fd = process_open(thread, name, O_RDONLY);
    ssize_t length = fd < 0 ? 0 : read(fd, text, size - 1);
    text[length > 0 ? length : 0] = '\0';
    close_and_clear(&fd);
}

// The kernel escapes a newline in the process's name, so no name can pose as a field.
static pid_t status_field(pid_t thread, const char *label)
{
    char status[512];
    read_head(thread, "status", status, sizeof status);
    const char *field = strstr(status, label);
    return field ? (pid_t)strtol(field + strlen(label), NULL, 10) : 0;
}

pid_t process_of(pid_t thread)
{
    return status_field(thread, "\nTgid:");
}

pid_t process_parent(pid_t thread)
{
    return status_field(thread, "\nPPid:");
}

char process_state(pid_t thread)
{
    char line[128];
    read_head(thread, "stat", line, sizeof line);
    const char *name_end = strrchr(line, ')');
    if (!name_end || !name_end[1])
        return '\0';
    return name_end[2];
}

void process_name(pid_t thread, char *name, size_t size)
{
    read_head(process_of(thread), "comm", name, size);
    name[strcspn(name, "\n")] = '\0';
}

int process_shares(pid_t thread, const char *kind)
{
    char path[PATH_SIZE];
    struct stat theirs;
    struct stat ours;
    if (stat(path_of(path, getpid(), kind), &ours) != 0)
        return 1; // the kernel has no such namespaces
    if (stat(path_of(path, thread, kind), &theirs) != 0)
        return -1;
    return theirs.st_ino == ours.st_ino;
}

int process_copy_fd(pid_t thread, int fd)
{
    int pidfd = (int)syscall(SYS_pidfd_open, thread, PIDFD_THREAD);
    if (pidfd < 0 && errno == EINVAL) // before Linux 6.9
        pidfd = (int)syscall(SYS_pidfd_open, process_of(thread), 0);
    if (pidfd < 0)
        return -1;
    int copy = (int)syscall(SYS_pidfd_getfd, pidfd, fd, 0);
    close_and_clear(&pidfd);
    return copy;
}

void process_each_fd(pid_t process, void (*visit)(pid_t process, int fd))
{
    char path[PATH_SIZE];
    DIR *listing = opendir(path_of(path, process, "fd"));
    if (!listing)
        return;
    for (struct dirent *entry; (entry = readdir(listing));) {
        if (entry->d_name[0] != '.')
            visit(process, (int)strtol(entry->d_name, NULL, 10));
    }
    closedir(listing);
}

static void each_child_of_thread(pid_t thread, void (*visit)(pid_t child))
{
    char path[PATH_SIZE];
    char number[16];
    FILE *children = fopen(path_of(path, thread, "children"), "re");
    if (!children)
        return;
    while (fscanf(children, "%15s", number) == 1)
        visit((pid_t)strtol(number, NULL, 10));
    fclose(children);
}

void process_each_child(pid_t process, void (*visit)(pid_t child))
{
    char path[PATH_SIZE];
    DIR *threads = opendir(path_of(path, process, ".."));
    if (!threads)
        return;
    for (struct dirent *entry; (entry = readdir(threads));) {
        if (entry->d_name[0] != '.')
            each_child_of_thread((pid_t)strtol(entry->d_name, NULL, 10), visit);
    }
    closedir(threads);
}

// By the link's text, because stat could hang on a file whose server does not answer.
uint32_t process_socket_inode(pid_t process, int fd)
{
    static const char prefix[] = "socket:[";
    char name[16];
    char path[PATH_SIZE];
    char target[32] = "";
    snprintf(name, sizeof name, "fd/%d", fd);
    if (readlink(path_of(path, process, name), target, sizeof target - 1) < 0 ||
        strncmp(target, prefix, sizeof prefix - 1) != 0)
        return 0;
    return (uint32_t)strtoul(target + sizeof prefix - 1, NULL, 10);
}

int process_make_socket(pid_t thread, int family, int type, int protocol)
{
    char path[PATH_SIZE];
    struct stat owner;
    if (geteuid() != 0 || stat(path_of(path, thread, ""), &owner) != 0 || owner.st_uid == 0)
        return socket(family, type | SOCK_CLOEXEC, protocol);
    setfsgid(owner.st_gid);
    setfsuid(owner.st_uid);
    int fd = socket(family, type | SOCK_CLOEXEC, protocol);
    int error = errno;
    setfsuid(0);
    setfsgid(getegid());
    errno = error;
    return fd;
}

struct capabilities {
    struct __user_cap_data_struct word[_LINUX_CAPABILITY_U32S_3];
};

static struct capabilities own_capabilities;

static void transfer_capabilities(long number, pid_t thread, struct capabilities *capabilities)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, thread};
    int saved = errno;
    syscall(number, &header, capabilities->word);
    errno = saved;
}

static bool is_privileged(void)
{
    return own_capabilities.word[0].effective || own_capabilities.word[1].effective;
}

void process_match_capabilities(pid_t thread)
{
    struct capabilities theirs = {0};
    transfer_capabilities(SYS_capget, 0, &own_capabilities);
    if (!is_privileged())
        return;
    if (process_shares(thread, "ns/user") == 1)
        transfer_capabilities(SYS_capget, thread, &theirs);
    struct capabilities common = own_capabilities;
    for (int i = 0; i < _LINUX_CAPABILITY_U32S_3; i++)
        common.word[i].effective &= theirs.word[i].effective;
    transfer_capabilities(SYS_capset, 0, &common);
}

void process_restore_capabilities(void)
{
    if (is_privileged())
        transfer_capabilities(SYS_capset, 0, &own_capabilities);
}

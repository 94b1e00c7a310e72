// Addresses are offsets into /proc/PID/mem, also where the launcher has 32 bits.
#undef _FILE_OFFSET_BITS
#define _FILE_OFFSET_BITS 64

#include "cli/sys/process.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "cli/sys/credentials.h"
#include "cli/sys/sockets.h"
#include "core/base/base.h"

#define FD_TEXT_SIZE PATH_MAX
#define STATUS_BYTES 65536 // with thousands of groups

// By way of task/, because some files of a process add up all its threads.
const char *process_path(char path[PROCESS_PATH_SIZE], pid_t thread, const char *name)
{
    snprintf(path, PROCESS_PATH_SIZE, "/proc/%d/task/%d/%s", thread, thread, name);
    return path;
}

int process_open(pid_t thread, const char *name, int flags)
{
    char path[PROCESS_PATH_SIZE];
    return INSPECTING(thread, open(process_path(path, thread, name), flags | O_CLOEXEC));
}

ssize_t process_read_link(pid_t thread, const char *name, char *target, size_t size)
{
    char path[PROCESS_PATH_SIZE];
    return INSPECTING(thread, readlink(process_path(path, thread, name), target, size));
}

bool process_read_file(pid_t thread, const char *name, char *text, size_t size)
{
    int fd = process_open(thread, name, O_RDONLY);
    ssize_t length = fd < 0 ? -1 : read(fd, text, size - 1);
    text[length > 0 ? length : 0] = '\0';
    close_and_clear(&fd);
    return length >= 0 && (size_t)length < size - 1;
}

bool proc_is_ours(void)
{
    char self[16] = "";
    return readlink("/proc/self", self, sizeof self - 1) > 0 && strtol(self, NULL, 10) == getpid();
}

// The kernel escapes a newline in the process's name, so no name can pose as a field.
uint64_t process_status_number(pid_t thread, const char *label, int base)
{
    char *status = malloc(STATUS_BYTES); // too much for a stack that a step's ulimit has made small
    if (!status)
        return 0;
    process_read_file(thread, "status", status, STATUS_BYTES);
    const char *field = strstr(status, label);
    uint64_t number = field ? strtoull(field + strlen(label), NULL, base) : 0;
    free(status);
    return number;
}

pid_t process_of(pid_t thread)
{
    return (pid_t)process_status_number(thread, "\nTgid:", 10);
}

pid_t process_parent(pid_t thread)
{
    return (pid_t)process_status_number(thread, "\nPPid:", 10);
}

char process_state(pid_t thread)
{
    char line[128];
    process_read_file(thread, "stat", line, sizeof line);
    const char *name_end = strrchr(line, ')');
    if (!name_end || !name_end[1])
        return '\0';
    return name_end[2];
}

bool process_has_terminal(pid_t thread)
{
    char line[256];
    process_read_file(thread, "stat", line, sizeof line);
    // After the name come the state, the parent, the group, the session and the terminal.
    const char *field = strrchr(line, ')');
    for (int i = 0; field && i < 5; i++)
        field = strchr(field + 1, ' ');
    return field && strtol(field, NULL, 10) != 0;
}

void process_name(pid_t thread, char *name, size_t size)
{
    process_read_file(process_of(thread), "comm", name, size);
    name[strcspn(name, "\n")] = '\0';
}

int process_shares(pid_t thread, const char *kind)
{
    char path[PROCESS_PATH_SIZE];
    struct stat theirs;
    struct stat ours;
    if (stat(process_path(path, getpid(), kind), &ours) != 0)
        return 1; // the kernel has no such namespaces
    if (INSPECTING(thread, stat(process_path(path, thread, kind), &theirs)) != 0)
        return -1;
    return theirs.st_ino == ours.st_ino;
}

int process_open_pidfd_of_process(pid_t process)
{
    return (int)syscall(SYS_pidfd_open, process, 0);
}

int process_open_pidfd(pid_t thread)
{
    int pidfd = (int)syscall(SYS_pidfd_open, thread, PIDFD_THREAD);
    if (pidfd < 0 && errno == EINVAL) // before Linux 6.9
        pidfd = process_open_pidfd_of_process(process_of(thread));
    return pidfd;
}

// AArch64 ignores a pointer's top byte, where allocators keep tags.
static off_t offset_of(uint64_t address)
{
#ifdef __aarch64__
    address &= UINT64_MAX >> 8;
#endif
    return (off_t)address;
}

// The file is slower, but also serves a 32-bit launcher and a sandbox that refuses the call.
ssize_t process_read_memory(pid_t thread, uint64_t address, void *data, size_t size)
{
    if (address <= UINTPTR_MAX) {
        struct iovec ours = {data, size};
        struct iovec theirs = {(void *)(uintptr_t)offset_of(address), size};
        ssize_t got = INSPECTING(thread, process_vm_readv(thread, &ours, 1, &theirs, 1, 0));
        if (got >= 0 || errno == EFAULT)
            return max_i64(got, 0);
    }
    int memory = process_open(thread, "mem", O_RDONLY);
    ssize_t got = memory < 0 ? -1 : max_i64(pread(memory, data, size, offset_of(address)), 0);
    close_and_clear(&memory);
    return got;
}

bool process_write_memory_by(int memory, uint64_t address, const void *data, size_t size)
{
    return size == 0 || pwrite(memory, data, size, offset_of(address)) == (ssize_t)size;
}

bool process_write_memory(pid_t thread, uint64_t address, const void *data, size_t size)
{
    int memory = process_open(thread, "mem", O_RDWR);
    bool is_written = process_write_memory_by(memory, address, data, size);
    close_and_clear(&memory);
    return is_written;
}

// The same permission guards every link of a process.
bool process_shows_fds(pid_t thread)
{
    return process_read_link(thread, "root", &(char){0}, 1) > 0;
}

bool process_each_fd(pid_t process, void (*visit)(pid_t process, int fd, void *context),
                     void *context)
{
    char path[PROCESS_PATH_SIZE];
    DIR *listing = opendir(process_path(path, process, "fd"));
    if (!listing)
        return false;
    for (struct dirent *entry; (entry = readdir(listing));) {
        if (entry->d_name[0] != '.')
            visit(process, (int)strtol(entry->d_name, NULL, 10), context);
    }
    closedir(listing);
    return true;
}

static void count_down(pid_t process, int fd, void *context)
{
    struct rlimit *numbers = context;
    (void)process;
    numbers->rlim_cur -= (rlim_t)fd < numbers->rlim_max;
}

bool process_limit(pid_t thread, int resource, const struct rlimit *wanted, struct rlimit *before)
{
    bool has_begun = credentials_begin(thread);
    bool is_done = prlimit(thread, resource, wanted, before) == 0;
    credentials_end(has_begun);
    return is_done;
}

bool process_is_out_of_fds(pid_t thread)
{
    struct rlimit numbers;
    if (!process_limit(thread, RLIMIT_NOFILE, NULL, &numbers))
        return false;
    numbers.rlim_max = numbers.rlim_cur;
    return process_each_fd(thread, count_down, &numbers) && numbers.rlim_cur == 0;
}

void process_each_thread(pid_t process, void (*visit)(pid_t thread, void *context), void *context)
{
    char path[PROCESS_PATH_SIZE];
    DIR *threads = opendir(process_path(path, process, ".."));
    if (!threads)
        return;
    for (struct dirent *entry; (entry = readdir(threads));) {
        if (entry->d_name[0] != '.')
            visit((pid_t)strtol(entry->d_name, NULL, 10), context);
    }
    closedir(threads);
}

struct child_visit {
    void (*visit)(pid_t child, void *context);
    void *context;
};

static void each_child_of_thread(pid_t thread, void *context)
{
    const struct child_visit *each = context;
    char path[PROCESS_PATH_SIZE];
    char number[16];
    FILE *children = fopen(process_path(path, thread, "children"), "re");
    if (!children)
        return;
    while (fscanf(children, "%15s", number) == 1)
        each->visit((pid_t)strtol(number, NULL, 10), each->context);
    fclose(children);
}

void process_each_child(pid_t process, void (*visit)(pid_t child, void *context), void *context)
{
    process_each_thread(process, each_child_of_thread, &(struct child_visit){visit, context});
}

// By the link's text, because stat could hang on a file whose server does not answer.
static void describe_fd(pid_t process, int fd, char target[FD_TEXT_SIZE])
{
    char name[16];
    snprintf(name, sizeof name, "fd/%d", fd);
    ssize_t length = process_read_link(process, name, target, FD_TEXT_SIZE - 1);
    target[length > 0 ? length : 0] = '\0';
}

bool process_fd_is(pid_t process, int fd, const char *description)
{
    char target[FD_TEXT_SIZE];
    describe_fd(process, fd, target);
    return strcmp(target, description) == 0;
}

bool process_fd_is_like(pid_t process, int fd, int own_fd)
{
    char own[FD_TEXT_SIZE];
    describe_fd(getpid(), own_fd, own);
    return own[0] != '\0' && process_fd_is(process, fd, own);
}

uint32_t process_socket_inode(pid_t process, int fd)
{
    static const char prefix[] = "socket:[";
    char target[FD_TEXT_SIZE];
    describe_fd(process, fd, target);
    if (strncmp(target, prefix, sizeof prefix - 1) != 0)
        return 0;
    return (uint32_t)strtoul(target + sizeof prefix - 1, NULL, 10);
}

bool process_socket_is(pid_t process, int fd, const char *protocol)
{
    char name[16];
    char path[PROCESS_PATH_SIZE];
    char found[16] = "";
    size_t length = strlen(protocol);
    snprintf(name, sizeof name, "fd/%d", fd);
    return process_socket_inode(process, fd) != 0 &&
           INSPECTING(process, getxattr(process_path(path, process, name), "system.sockprotoname",
                                        found, sizeof found - 1)) > 0 &&
           strncmp(found, protocol, length) == 0 &&
           (found[length] == '\0' || strcmp(found + length, "v6") == 0);
}

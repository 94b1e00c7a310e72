#include "cli/traffic/holders.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define REMEMBERED 65536
#define SOCKET_PREFIX "socket:["

// By a hash of the process and the descriptor.
static struct remembered {
    pid_t pid;
    int fd;
    uint32_t inode;
} memory[REMEMBERED];

static bool (*is_settled)(uint32_t inode);

void holders_trust(bool (*given)(uint32_t inode))
{
    is_settled = given;
}

// 0 if it is no socket, or one that needs no visit.
static uint32_t inode_of(DIR *descriptors, pid_t pid, const char *name)
{
    char target[32];
    int fd = (int)strtol(name, NULL, 10);
    struct remembered *known = &memory[((unsigned)pid * 2654435761U + (unsigned)fd) % REMEMBERED];
    if (known->pid == pid && known->fd == fd && is_settled(known->inode))
        return 0;
    ssize_t length = readlinkat(dirfd(descriptors), name, target, sizeof target - 1);
    target[length > 0 ? length : 0] = '\0';
    if (strncmp(target, SOCKET_PREFIX, strlen(SOCKET_PREFIX)) != 0)
        return 0;
    *known =
        (struct remembered){pid, fd, (uint32_t)strtoul(target + strlen(SOCKET_PREFIX), NULL, 10)};
    return known->inode;
}

bool holders_visit_process(pid_t pid, holder_visitor *visit)
{
    char path[32];
    bool goes_on = true;
    snprintf(path, sizeof path, "/proc/%d/fd", pid);
    DIR *descriptors = opendir(path);
    if (descriptors == NULL)
        return true;
    for (const struct dirent *entry; goes_on && (entry = readdir(descriptors)) != NULL;) {
        uint32_t inode = entry->d_name[0] != '.' ? inode_of(descriptors, pid, entry->d_name) : 0;
        goes_on = inode == 0 || visit(pid, inode);
    }
    closedir(descriptors);
    return goes_on;
}

static int is_process(const struct dirent *entry)
{
    return entry->d_name[0] >= '1' && entry->d_name[0] <= '9';
}

void holders_visit_all(holder_visitor *visit)
{
    struct dirent **entries = NULL;
    bool goes_on = true;
    for (int i = scandir("/proc", &entries, is_process, NULL); i-- > 0;) {
        goes_on =
            goes_on && holders_visit_process((pid_t)strtol(entries[i]->d_name, NULL, 10), visit);
        free(entries[i]);
    }
    free(entries);
}

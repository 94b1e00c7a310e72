#include "core/os/directory.h"

#include <fcntl.h>
#include <stdint.h>
#include <string.h>

#include "core/os/kernel.h"

// What getdents64 writes.
struct entry {
    uint64_t inode;
    int64_t offset;
    unsigned short size;
    unsigned char type;
    char name[];
};

void directory_each(const char *path, const char *prefix,
                    void (*visit)(const char *name, void *context), void *context)
{
    long fd = KERNEL(SYS_openat, AT_FDCWD, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return;
    _Alignas(struct entry) char buffer[512];
    for (long size; (size = KERNEL(SYS_getdents64, fd, buffer, sizeof buffer)) > 0;) {
        for (long at = 0; at < size;) {
            const struct entry *entry = (const struct entry *)(buffer + at);
            if (strncmp(entry->name, prefix, strlen(prefix)) == 0)
                visit(entry->name + strlen(prefix), context);
            at += entry->size;
        }
    }
    kernel_close((int)fd);
}

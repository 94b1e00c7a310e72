#include "core/os/whole_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "core/os/kernel.h"

// Returns 0 or a negated errno.
static long read_up_to(long fd, char *data, size_t room, size_t *size)
{
    long got = 1;
    while (*size < room && (got > 0 || got == -EINTR)) {
        got = KERNEL(SYS_read, fd, data + *size, room - *size);
        *size += got > 0 ? (size_t)got : 0;
    }
    return got < 0 ? got : 0;
}

char *whole_file_read(const char *path, size_t most, size_t *size, struct text *why)
{
    char *data = malloc(most + 1); // only what is filled is ever touched
    long fd = data != NULL ? KERNEL(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NOCTTY)
                           : -ENOMEM;
    *size = 0;
    long result = fd >= 0 ? read_up_to(fd, data, most + 1, size) : fd;
    if (fd >= 0)
        KERNEL(SYS_close, fd);
    if (result == 0 && *size <= most)
        return data;
    free(data);
    text_add(why, result != 0 ? strerror((int)-result) : "it is too large; the most is ");
    if (result == 0)
        text_add_size(why, most);
    return NULL;
}

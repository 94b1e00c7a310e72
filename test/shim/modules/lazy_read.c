// A preloaded library that looks for the next read each time.
#include <dlfcn.h>
#include <unistd.h>

ssize_t read(int fd, void *buffer, size_t size)
{
    return ((ssize_t(*)(int, void *, size_t))dlsym(RTLD_NEXT, "read"))(fd, buffer, size);
}

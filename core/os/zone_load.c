#include "core/os/zone_load.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "core/base/text.h"
#include "core/os/kernel.h"

#define FILE_MAX_BYTES (1 << 20)
#define PATH_SIZE 512

static bool load_file(struct zone *zone, const char *path, int64_t utc_s)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0)
        return false;
    struct stat status;
    void *bytes = MAP_FAILED;
    if (fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && status.st_size <= FILE_MAX_BYTES)
        bytes = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    kernel_close(fd);
    if (bytes == MAP_FAILED)
        return false;
    bool is_zone = zone_parse_file(zone, (struct span){bytes, (size_t)status.st_size}, utc_s);
    munmap(bytes, (size_t)status.st_size);
    return is_zone;
}

static bool load_named(struct zone *zone, const char *name, const char *tzdir, int64_t utc_s)
{
    char buffer[PATH_SIZE];
    struct text path = text_in(buffer, sizeof buffer);
    if (name[0] != '/') {
        text_add(&path, tzdir != NULL && tzdir[0] != '\0' ? tzdir : "/usr/share/zoneinfo");
        text_add_char(&path, '/');
    }
    text_add(&path, name);
    if ((!path.truncated && load_file(zone, path.data, utc_s)) ||
        zone_rule_parse(span_of(name), &zone->rule))
        return true;
    zone_set_utc(zone);
    return span_is(span_of(name), "UTC") || span_is(span_of(name), "Etc/UTC") ||
           span_is(span_of(name), "GMT");
}

bool zone_load(struct zone *zone, const char *tz, const char *tzdir, int64_t utc_s)
{
    int saved_errno = errno;
    bool is_known = true;
    zone_set_utc(zone);
    if (tz == NULL) {
        load_file(zone, "/etc/localtime", utc_s);
    } else {
        const char *name = tz + (tz[0] == ':');
        is_known = name[0] == '\0' || load_named(zone, name, tzdir, utc_s);
    }
    errno = saved_errno;
    return is_known;
}

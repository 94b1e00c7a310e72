#include "cli/sys/cgroup.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <mntent.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/base/base.h"

#define WALK_DESCRIPTORS 16

const char *cgroup_mount(void)
{
    static char directory[PATH_MAX];
    FILE *mounts = directory[0] == '\0' ? setmntent("/proc/self/mounts", "re") : NULL;
    for (const struct mntent *mount; mounts && !directory[0] && (mount = getmntent(mounts));)
        if (strcmp(mount->mnt_type, "cgroup2") == 0)
            snprintf(directory, sizeof directory, "%s", mount->mnt_dir);
    if (mounts != NULL)
        endmntent(mounts);
    return directory[0] != '\0' ? directory : NULL;
}

int cgroup_open(const char *path)
{
    char whole[PATH_MAX];
    errno = ENOENT;
    if (cgroup_mount() == NULL ||
        snprintf(whole, sizeof whole, "%s%s", cgroup_mount(), path) >= (int)sizeof whole)
        return -1;
    return open(whole, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

uint64_t cgroup_id(const char *path)
{
    struct stat status = {0};
    int fd = cgroup_open(path);
    if (fd >= 0) {
        fstat(fd, &status);
        close(fd);
    }
    return status.st_ino;
}

bool cgroup_of_process(pid_t pid, char path[PATH_MAX])
{
    char line[PATH_MAX];
    bool is_found = false;
    snprintf(line, sizeof line, "/proc/%d/cgroup", pid);
    FILE *file = fopen(line, "re");
    if (file == NULL)
        return false;
    while (!is_found && fgets(line, sizeof line, file) != NULL)
        is_found = strncmp(line, "0::/", 4) == 0;
    fclose(file);
    if (is_found)
        snprintf(path, PATH_MAX, "%.*s", (int)strcspn(line + 3, "\n"), line + 3);
    return is_found;
}

static struct {
    void (*visit)(const char *path, uint64_t id, void *context);
    void *context;
} walk;

static int visit_entry(const char *name, const struct stat *status, int kind, struct FTW *place)
{
    if (kind == FTW_D || kind == FTW_DNR)
        walk.visit(place->level > 0 ? name + strlen(cgroup_mount()) : "/", status->st_ino,
                   walk.context);
    return 0;
}

void cgroup_each(void (*visit)(const char *path, uint64_t id, void *context), void *context)
{
    walk.visit = visit;
    walk.context = context;
    if (cgroup_mount() != NULL)
        nftw(cgroup_mount(), visit_entry, WALK_DESCRIPTORS, FTW_PHYS | FTW_MOUNT);
}

void cgroup_widen(char *path, const char *other)
{
    size_t common = 1;
    for (size_t i = 1;; i++) {
        if ((path[i] == '\0' || path[i] == '/') && (other[i] == '\0' || other[i] == '/'))
            common = i;
        if (path[i] == '\0' || path[i] != other[i])
            break;
    }
    path[common] = '\0';
}

bool cgroup_name_is_unit(struct span name)
{
    static const char *const endings[] = {".service", ".scope", ".slice", ".socket", ".mount"};
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        size_t length = strlen(endings[i]);
        if (name.length > length &&
            memcmp(name.data + name.length - length, endings[i], length) == 0)
            return true;
    }
    return false;
}

struct span cgroup_unit(const char *path)
{
    struct span unit = {path, 0};
    for (struct span name, rest = span_of(path); rest.length > 0;) {
        span_split(rest, "/", &name, &rest);
        if (cgroup_name_is_unit(name))
            unit = name;
    }
    return unit;
}

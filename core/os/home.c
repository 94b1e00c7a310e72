// Inode numbers take 64 bits in a 32-bit program too.
#undef _FILE_OFFSET_BITS
#define _FILE_OFFSET_BITS 64

#include "core/os/home.h"

#include <pwd.h>
#include <stdint.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/vfs.h>

#include "core/base/arena.h"
#include "core/base/span.h"
#include "core/os/kernel.h"

#define PASSWD_MAX ((size_t)4 << 20)
#define TMPFS_TYPE 0x01021994

enum {
    FIELD_USER = 2,
    FIELD_HOME = 5,
};

static struct span field_of(struct span line, int index)
{
    struct span field = {0};
    for (int i = 0; i <= index; i++)
        span_split(line, ":", &field, &line);
    return field;
}

static bool find_in(struct span entries, uid_t user, struct text *path)
{
    for (struct span line; entries.length > 0;) {
        span_split(entries, "\n", &line, &entries);
        struct span home = field_of(line, FIELD_HOME);
        unsigned number;
        if (span_to_unsigned(field_of(line, FIELD_USER), UINT32_MAX, &number) && number == user &&
            home.length > 0 && home.data[0] == '/') {
            text_add_bytes(path, home.data, home.length);
            return true;
        }
    }
    return false;
}

static bool ask_system(char *room, uid_t user, struct text *path)
{
    struct passwd entry;
    struct passwd *found = NULL;
    if (getpwuid_r(user, &entry, room, PASSWD_MAX, &found) != 0 || found == NULL ||
        entry.pw_dir == NULL || entry.pw_dir[0] != '/')
        return false;
    text_add(path, entry.pw_dir);
    return true;
}

bool home_of_account(struct text *path, uid_t user)
{
    char *room = arena_map(PASSWD_MAX);
    if (room == NULL)
        return false;
    bool is_found =
        (kernel_read_file("/etc/passwd", room, PASSWD_MAX) && find_in(span_of(room), user, path)) ||
        ask_system(room, user, path);
    arena_unmap(room, PASSWD_MAX);
    return is_found;
}

bool home_find(struct text *path, const char *variable, uid_t user)
{
    if (variable == NULL || variable[0] != '/')
        return home_of_account(path, user);
    text_add(path, variable);
    return true;
}

bool home_is_hidden(const char *path)
{
    struct stat status;
    struct statfs system;
    if (stat(path, &status) != 0)
        return strcmp(path, "/nonexistent") != 0;
    return (status.st_mode & (S_IRWXU | S_IRWXG | S_IRWXO)) == 0 ||
           (statfs(path, &system) == 0 && system.f_type == TMPFS_TYPE &&
            (system.f_flags & ST_RDONLY) != 0);
}

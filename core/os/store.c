// Inode numbers take 64 bits in a 32-bit program too.
#undef _FILE_OFFSET_BITS
#define _FILE_OFFSET_BITS 64

#include "core/os/store.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/base/base.h"
#include "core/base/errno_text.h"
#include "core/os/home.h"
#include "core/os/kernel.h"
#include "core/os/output.h"

#define LOCK_SUFFIX ".lock"
#define DRAFT_SUFFIX ".new"
#define BELOW_HOME "/.local/state/bwthrottle"
#define LOCK_POLL_MS 2

struct path {
    char text[CAP_DIRECTORY_SIZE + POOL_NAME_MAX + sizeof "/" LOCK_SUFFIX];
};

static struct path path_of(const struct store *store, const char *suffix)
{
    struct path path;
    struct text text = text_in(path.text, sizeof path.text);
    text_add(&text, store->directory);
    text_add(&text, "/");
    text_add(&text, store->name);
    text_add(&text, suffix);
    return path;
}

// A descriptor, or a negative error number.
static int open_path(const char *path, int flags)
{
    return (int)KERNEL(SYS_openat, AT_FDCWD, path,
                       flags | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY, S_IRUSR | S_IWUSR);
}

static int place_below(struct store *store, const char *start, const char *rest)
{
    struct text directory = text_in(store->directory, sizeof store->directory);
    text_add(&directory, start);
    text_add(&directory, rest);
    return directory.truncated ? ENAMETOOLONG : 0;
}

static bool is_own(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && status.st_uid == geteuid();
}

static bool has_files(const struct store *store)
{
    return is_own(path_of(store, CAP_SUFFIX).text) || is_own(path_of(store, KEPT_SUFFIX).text);
}

// supervisord, setpriv and sudo -E leave HOME as it was. One that does not exist yet may be meant.
int store_find(struct store *store, const char *name, const char *chosen, const char *home)
{
    char account[CAP_DIRECTORY_SIZE];
    struct text account_text = text_in(account, sizeof account);
    struct text own_name = text_in(store->name, sizeof store->name);
    text_add(&own_name, name);
    store->directory[0] = '\0';
    store->is_hidden = false;
    if (chosen != NULL)
        return place_below(store, chosen, "");
    bool has_home = home != NULL && home[0] == '/';
    int fault = has_home ? place_below(store, home, BELOW_HOME) : ENOENT;
    bool is_usual = has_home && (is_own(home) || is_own(store->directory));
    if (is_usual || !home_of_account(&account_text, geteuid())) {
        store->is_hidden = is_usual && !is_own(store->directory) && home_is_hidden(home);
        return fault;
    }
    store->is_hidden = home_is_hidden(account);
    fault = place_below(store, account, BELOW_HOME);
    bool is_to_come = has_home && access(home, F_OK) != 0 && errno == ENOENT;
    bool is_only_place = has_home && !is_own(account) && access(home, W_OK) == 0;
    return (is_to_come || is_only_place) && !has_files(store) ? place_below(store, home, BELOW_HOME)
                                                              : fault;
}

static int read_open(int fd, struct span *content, char bytes[STORED_TEXT_MAX])
{
    struct stat status;
    if (fstat(fd, &status) != 0)
        return errno;
    if (status.st_uid != geteuid())
        return STORE_FOREIGN;
    long length = KERNEL(SYS_read, fd, bytes, STORED_TEXT_MAX);
    *content = (struct span){bytes, (size_t)max_i64(length, 0)};
    return length < 0 ? (int)-length : 0;
}

static int read_file(const struct store *store, const char *suffix, struct span *content,
                     char bytes[STORED_TEXT_MAX])
{
    int fd = open_path(path_of(store, suffix).text, O_RDONLY);
    if (fd < 0)
        return -fd;
    int fault = read_open(fd, content, bytes);
    kernel_close(fd);
    return fault;
}

int store_read_cap(const struct store *store, struct cap_record *record)
{
    char bytes[STORED_TEXT_MAX];
    struct span content = {0};
    int fault = read_file(store, CAP_SUFFIX, &content, bytes);
    return fault != 0 ? fault : cap_record_parse(record, content);
}

int store_read_kept(const struct store *store, struct kept_limits *limits)
{
    char bytes[STORED_TEXT_MAX];
    struct span content = {0};
    int fault = read_file(store, KEPT_SUFFIX, &content, bytes);
    return fault != 0 ? fault : kept_limits_parse(limits, content);
}

// Whether the directory that cannot be searched, on the way to `path`, is this user's.
static bool is_behind_own_directory(struct path *path)
{
    struct stat status;
    for (char *slash; (slash = strrchr(path->text, '/')) != NULL;) {
        *slash = '\0';
        if (stat(path->text, &status) == 0)
            return status.st_uid == geteuid() && (status.st_mode & S_IXUSR) == 0;
    }
    return false;
}

bool store_may_have(const struct store *store, const char *suffix)
{
    struct stat status;
    struct path path = path_of(store, suffix);
    if (store->directory[0] == '\0')
        return false;
    if (lstat(path.text, &status) == 0)
        return status.st_uid == geteuid();
    return errno == EACCES ? is_behind_own_directory(&path)
                           : errno == EIO || errno == ESTALE || errno == ENOTCONN;
}

int store_prepare(const struct store *store)
{
    struct path path = path_of(store, LOCK_SUFFIX);
    int fault = 0;
    for (char *slash = path.text; (slash = strchr(slash + 1, '/')) != NULL; *slash = '/') {
        *slash = '\0';
        if (mkdir(path.text, S_IRWXU) != 0 && errno != EEXIST && fault == 0)
            fault = errno;
    }
    int fd = open_path(path.text, O_RDWR | O_CREAT);
    if (fd < 0)
        return fd == -ENOENT && fault != 0 ? fault : -fd;
    kernel_close(fd);
    return 0;
}

int store_lock(struct store *store, int patience_ms)
{
    store->lock = open_path(path_of(store, LOCK_SUFFIX).text, O_RDWR);
    if (store->lock < 0)
        return -store->lock;
    long result;
    while ((result = KERNEL(SYS_flock, store->lock, LOCK_EX | LOCK_NB)) == -EWOULDBLOCK &&
           (patience_ms -= LOCK_POLL_MS) >= 0)
        kernel_nap(LOCK_POLL_MS);
    if (result != 0)
        kernel_close(store->lock);
    return result == -EWOULDBLOCK ? STORE_LOCKED : (int)-result;
}

// Closing alone would not do if another thread has forked meanwhile.
void store_unlock(const struct store *store)
{
    KERNEL(SYS_flock, store->lock, LOCK_UN);
    kernel_close(store->lock);
}

// Some file systems cannot sync a directory, and have no need to.
static int sync_and_close(int fd)
{
    long result = KERNEL(SYS_fsync, fd);
    kernel_close(fd);
    return result == -EINVAL ? 0 : (int)-result;
}

static int write_draft(const char *path, const struct text *text)
{
    unlink(path);
    int fd = open_path(path, O_WRONLY | O_CREAT | O_EXCL);
    if (fd < 0)
        return -fd;
    int write_fault = -output_write(fd, text->data, text->length);
    int sync_fault = sync_and_close(fd);
    return write_fault != 0 ? write_fault : sync_fault;
}

// Others can see the change by now, so it counts as made whatever comes of this.
static int sync_directory(const struct store *store)
{
    int directory = (int)KERNEL(SYS_openat, AT_FDCWD, store->directory, O_RDONLY | O_CLOEXEC);
    if (directory >= 0)
        sync_and_close(directory);
    return 0;
}

static int write_file(const struct store *store, const char *suffix, const struct text *text)
{
    struct path draft = path_of(store, DRAFT_SUFFIX);
    int fault = write_draft(draft.text, text);
    if (fault == 0 && rename(draft.text, path_of(store, suffix).text) != 0)
        fault = errno;
    if (fault != 0)
        unlink(draft.text);
    return fault != 0 ? fault : sync_directory(store);
}

int store_write_cap(const struct store *store, const struct cap_record *record)
{
    char bytes[STORED_TEXT_MAX];
    struct text text = text_in(bytes, sizeof bytes);
    if (!cap_record_is_valid(record))
        return ERANGE;
    cap_record_spell(record, &text);
    return write_file(store, CAP_SUFFIX, &text);
}

int store_write_kept(const struct store *store, const struct kept_limits *limits)
{
    char bytes[STORED_TEXT_MAX];
    struct text text = text_in(bytes, sizeof bytes);
    kept_limits_spell(limits, &text);
    return write_file(store, KEPT_SUFFIX, &text);
}

int store_delete(const struct store *store, const char *suffix)
{
    return unlink(path_of(store, suffix).text) == 0 ? sync_directory(store) : errno;
}

bool store_refuse(const struct store *store, const char *suffix, int fault, struct text *why)
{
    bool is_cap = strcmp(suffix, CAP_SUFFIX) == 0;
    if (store->directory[0] == '\0') {
        text_add(why, "there is no home directory to store the ");
        text_add(why, is_cap ? "cap" : "pool");
        return text_refuse(why, " in; set BWTHROTTLE_STATE_DIR");
    }
    text_add(why, is_cap ? "the cap's file " : "the kept pool's file ");
    text_add_json(why, path_of(store, suffix).text);
    switch (fault) {
    case STORE_DAMAGED:
        text_add(why, " is damaged; restore it, or ");
        return text_refuse(why, is_cap ? "delete it to count from 0"
                                       : "drop it with bwthrottlectl remove");
    case STORE_TOO_NEW:
        return text_refuse(why, " has a version that only a newer bwthrottle reads");
    case STORE_FOREIGN:
        return text_refuse(why,
                           " belongs to another user; check HOME, or set BWTHROTTLE_STATE_DIR");
    case STORE_LOCKED:
        return text_refuse(why, " stays locked; a process that writes it may be stopped");
    case ELOOP:
        return text_refuse(why, " is a symbolic link, or behind a loop of them; to keep it "
                                "elsewhere, set BWTHROTTLE_STATE_DIR");
    default:
        text_add(why, " cannot be read or written: ");
        text_add_error(why, fault);
        return false;
    }
}

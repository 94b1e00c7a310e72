// Inode numbers and locks take 64 bits in a 32-bit program too.
#undef _FILE_OFFSET_BITS
#define _FILE_OFFSET_BITS 64

#include "core/shared/shared_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/base/arena.h"
#include "core/base/environment.h"
#include "core/base/errno_text.h"
#include "core/os/kernel.h"

_Static_assert(offsetof(struct shared_page, slots) == 256 &&
                   offsetof(struct shared_page, pool_state) == 65792 &&
                   offsetof(struct shared_page, pool_state.text) == 197888 &&
                   offsetof(struct shared_page, pool_state.fleet_board) == 566528 &&
                   offsetof(struct shared_page, pool_state.required) == 720896 &&
                   sizeof(struct shared_page) == 5570560,
               "the layout is stored");

#define PATH_PREFIX "bwthrottle-"
#define OPEN_FLAGS (O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY)
#define DRAFT_TRIES 3
#define UPGRADE_TRIES 3
#define SLOT_TRIES 32
#define SLOT_STRIDE 101

void shared_home_find(struct shared_home *home, char *const *envp, int64_t (*now_ns)(void))
{
    const char *chosen = environment_get(envp, SHARED_DIRECTORY_VARIABLE);
    if (chosen == NULL || chosen[0] != '/' || strlen(chosen) >= sizeof home->directory)
        chosen = access("/dev/shm", W_OK) == 0 ? "/dev/shm" : "/tmp";
    memcpy(home->directory, chosen, strlen(chosen) + 1);
    home->user = geteuid();
    home->now_ns = now_ns;
}

void shared_file_prefix(const struct shared_home *home, struct text *text)
{
    text_add(text, PATH_PREFIX);
    text_add_number(text, home->user);
    text_add(text, "-");
}

static struct text path_of(char path[SHARED_PATH_SIZE], const struct shared_home *home,
                           const char *name)
{
    struct text text = text_in(path, SHARED_PATH_SIZE);
    text_add(&text, home->directory);
    text_add(&text, "/");
    shared_file_prefix(home, &text);
    text_add(&text, name);
    return text;
}

static void draft_path(char path[SHARED_PATH_SIZE], const struct shared_home *home)
{
    struct text text = path_of(path, home, "");
    text_add_char(&text, SHARED_DRAFT_MARK);
    text_add_number(&text, (uint64_t)getpid());
    text_add(&text, "-");
    text_add_number(&text, (uint64_t)home->now_ns());
}

enum shared_result shared_file_refuse(const struct shared_file *file, const char *reason, int error,
                                      struct text *why)
{
    text_add(why, file->path);
    text_add(why, ": ");
    text_add(why, reason);
    if (error != 0) {
        text_add(why, ": ");
        text_add_error(why, error);
    }
    return SHARED_REFUSED;
}

// In a user namespace the owner's number differs from the one in the path, so this asks afresh.
static const char *fault_in(const struct stat *status, mode_t type)
{
    if (S_ISLNK(status->st_mode))
        return "it is a symbolic link";
    if (status->st_uid != geteuid())
        return "it belongs to another user";
    if ((status->st_mode & S_IFMT) != type)
        return type == S_IFDIR ? "it is not a directory" : "its pool is not a regular file";
    return (status->st_mode & (S_IRWXG | S_IRWXO)) != 0 ? "other users have access to it" : NULL;
}

// Unlike libc's, it is no cancellation point.
static int open_at(int base, const char *path, int flags)
{
    return (int)with_errno(KERNEL(SYS_openat, base, path, OPEN_FLAGS | flags, S_IRUSR | S_IWUSR));
}

static enum shared_result open_checked(const struct shared_file *file, mode_t type, int *fd,
                                       struct stat *status, struct text *why)
{
    int base = type == S_IFDIR ? AT_FDCWD : file->directory;
    const char *path = type == S_IFDIR ? file->path : SHARED_FILE_NAME;
    *fd = open_at(base, path, type == S_IFDIR ? O_DIRECTORY : O_RDWR);
    int error = errno;
    if (*fd < 0 && error == ENOENT)
        return SHARED_MISSING;
    bool known =
        (*fd < 0 ? fstatat(base, path, status, AT_SYMLINK_NOFOLLOW) : fstat(*fd, status)) == 0;
    const char *fault = known ? fault_in(status, type) : NULL;
    if (known && fault == NULL && *fd >= 0)
        return SHARED_FOUND;
    if (*fd >= 0)
        kernel_close(*fd);
    *fd = -1;
    return fault != NULL ? shared_file_refuse(file, fault, 0, why)
                         : shared_file_refuse(file, "cannot open it", error, why);
}

static enum shared_result refuse_version(const struct shared_file *file, uint32_t version,
                                         struct text *why)
{
    shared_file_refuse(file, "it has layout version ", 0, why);
    text_add_number(why, version);
    text_add(why, ", and this bwthrottle reads up to version ");
    text_add_number(why, SHARED_VERSION);
    return SHARED_REFUSED;
}

static bool has_magic(const struct shared_header *header)
{
    return memcmp(header->magic, SHARED_MAGIC, sizeof header->magic) == 0;
}

static void note_identity(struct shared_file *file, const struct stat *status)
{
    file->inode = status->st_ino;
    file->device = status->st_dev;
    file->size = (uint64_t)status->st_size;
}

static void start_closed(struct shared_file *file)
{
    file->directory = file->fd = -1;
    file->is_carried = false;
    file->page = NULL;
}

enum shared_result shared_file_open_as_is(struct shared_file *file, const struct shared_home *home,
                                          const char *name, struct text *why)
{
    start_closed(file);
    if (path_of(file->path, home, name).truncated || strchr(name, '/') != NULL)
        return shared_file_refuse(file, "that is not a pool's name", 0, why);
    struct stat status;
    enum shared_result result = open_checked(file, S_IFDIR, &file->directory, &status, why);
    if (result == SHARED_FOUND)
        result = open_checked(file, S_IFREG, &file->fd, &status, why);
    if (result == SHARED_FOUND)
        note_identity(file, &status);
    return result;
}

// 0 for a file that is no pool.
static uint32_t version_of(const struct shared_file *file)
{
    struct shared_header header;
    bool is_read = KERNEL(SYS_read, file->fd, &header, sizeof header) == (long)sizeof header;
    return is_read && has_magic(&header) ? header.version : 0;
}

enum shared_result shared_file_open(struct shared_file *file, const struct shared_home *home,
                                    const char *name, struct text *why)
{
    for (int tries = 1;; tries++) {
        enum shared_result result = shared_file_open_as_is(file, home, name, why);
        if (result != SHARED_FOUND)
            return result;
        uint32_t version = version_of(file);
        if (version > SHARED_VERSION)
            return refuse_version(file, version, why);
        if (version == 0 || version == SHARED_VERSION || tries == UPGRADE_TRIES)
            return file->size >= SHARED_LEAST_SIZE
                       ? SHARED_FOUND
                       : shared_file_refuse(file, "its pool has the wrong size", 0, why);
        if (!shared_upgrade(file, home, why))
            return SHARED_REFUSED;
        shared_file_close(file);
    }
}

bool shared_file_from_carried(struct shared_file *file, int fd, uint64_t inode)
{
    struct stat status;
    start_closed(file);
    if (fstat(fd, &status) != 0 || !S_ISREG(status.st_mode) || status.st_ino != inode ||
        status.st_size < (off_t)SHARED_LEAST_SIZE)
        return false;
    note_identity(file, &status);
    file->fd = fd;
    file->is_carried = true;
    file->path[0] = '\0';
    return true;
}

static void *map_at(const struct shared_file *file, struct shared_page *place)
{
    int flags = MAP_SHARED | (place != NULL ? MAP_FIXED : 0);
    void *page = mmap(place, sizeof *place, PROT_READ | PROT_WRITE, flags, file->fd, 0);
    return page == MAP_FAILED ? NULL : page;
}

bool shared_file_map(struct shared_file *file, struct text *why)
{
    file->page = map_at(file, NULL);
    if (file->page == NULL)
        shared_file_refuse(file, "cannot map it", errno, why);
    else if (!has_magic(&file->page->header))
        shared_file_refuse(file, "it is not a bwthrottle pool", 0, why);
    else if (file->page->header.version != SHARED_VERSION)
        refuse_version(file, file->page->header.version, why);
    else if ((LOAD_RELAXED(&file->page->pool_state.required) & ~FEATURES_KNOWN) != 0)
        shared_file_refuse(file, "it uses a feature of a later bwthrottle", 0, why);
    else
        return true;
    return false;
}

bool shared_file_map_over(const struct shared_file *file, struct shared_page *page)
{
    return map_at(file, page) != NULL;
}

// Growing a file past `ulimit -f` would raise SIGXFSZ.
static uint64_t largest_size(void)
{
    struct rlimit limit = {.rlim_cur = RLIM_INFINITY};
    getrlimit(RLIMIT_FSIZE, &limit);
    return min_u64(limit.rlim_cur, sizeof(struct shared_page));
}

bool shared_file_set_aside_space(const struct shared_file *file, size_t offset, size_t length)
{
    errno = EFBIG;
    if (offset + length > file->size && offset + length > largest_size())
        return false;
    errno = length == 0 ? 0 : posix_fallocate(file->fd, (off_t)offset, (off_t)length);
    return errno != ENOSPC && errno != EDQUOT;
}

bool shared_reserve_board(const struct shared_pool *pool, struct text *why)
{
    struct shared_file file;
    bool is_open = shared_file_reopen(&file, pool);
    bool reserved = is_open && shared_file_set_aside_space(
                                   &file, offsetof(struct shared_page, pool_state.fleet_board),
                                   sizeof pool->page->pool_state.fleet_board);
    if (!reserved)
        shared_file_refuse(&file, "cannot make room for a fleet agent", is_open ? errno : 0, why);
    shared_file_close(&file);
    return reserved;
}

bool shared_board_is_blank(const struct shared_pool *pool)
{
    static const uint64_t blank[SHARED_BOARD_HEAD_WORDS];
    uint64_t head[SHARED_BOARD_HEAD_WORDS];
    struct shared_file file;
    bool is_read =
        shared_file_reopen(&file, pool) &&
        pread(file.fd, head, sizeof head, offsetof(struct shared_page, pool_state.fleet_board)) ==
            (ssize_t)sizeof head;
    shared_file_close(&file);
    return !is_read || memcmp(head, blank, sizeof head) == 0;
}

// The modes are set twice because of the umask.
static bool make_files(struct shared_file *file)
{
    if (mkdir(file->path, S_IRWXU) != 0 || chmod(file->path, S_IRWXU) != 0)
        return false;
    struct stat status;
    file->directory = open_at(AT_FDCWD, file->path, O_DIRECTORY);
    if (file->directory < 0)
        return false;
    file->fd = open_at(file->directory, SHARED_FILE_NAME, O_RDWR | O_CREAT | O_EXCL);
    if (file->fd < 0 || fchmod(file->fd, S_IRUSR | S_IWUSR) != 0 || fstat(file->fd, &status) != 0)
        return false;
    note_identity(file, &status);
    file->size = largest_size();
    return ftruncate(file->fd, (off_t)file->size) == 0;
}

static bool set_aside_first_use(const struct shared_file *file, size_t used, size_t text_length)
{
    return shared_file_set_aside_space(file, 0, used) &&
           shared_file_set_aside_space(file, offsetof(struct shared_page, pool_state.text),
                                       text_length) &&
           shared_file_set_aside_space(file, SHARED_ROOMS_OFFSET, SHARED_ROOMS_SIZE) &&
           shared_file_set_aside_space(file, offsetof(struct shared_page, jobs),
                                       sizeof(struct job_record));
}

bool shared_file_draft(struct shared_file *file, const struct shared_home *home, size_t used,
                       size_t text_length, struct text *why)
{
    start_closed(file);
    bool made = false;
    if (largest_size() < SHARED_LEAST_SIZE)
        return text_refuse(why, "its file needs 773 KiB, which ulimit -f does not allow");
    // A sweep takes the draft from under a process that was stopped here for long.
    for (int tries = 0; !made && (tries == 0 || errno == ENOENT) && tries < DRAFT_TRIES; tries++) {
        shared_file_close(file);
        draft_path(file->path, home);
        made = make_files(file);
    }
    if (made && set_aside_first_use(file, used, text_length))
        file->page = map_at(file, NULL);
    if (file->page != NULL)
        return true;
    text_add(why, "cannot create it in ");
    text_add(why, home->directory);
    text_add(why, ": ");
    text_add_error(why, errno);
    return false;
}

enum shared_result shared_file_publish(struct shared_file *file, const struct shared_home *home,
                                       const char *name, struct text *why)
{
    char path[SHARED_PATH_SIZE];
    path_of(path, home, name);
    if (rename(file->path, path) == 0) {
        memcpy(file->path, path, sizeof path);
        return SHARED_CREATED;
    }
    // ENOENT: this process was stopped for so long that its draft was swept away.
    if (errno == ENOTEMPTY || errno == EEXIST || errno == ENOENT)
        return SHARED_FOUND;
    return shared_file_refuse(file, "cannot rename it", errno, why);
}

bool shared_file_set_aside(struct shared_file *file, const struct shared_home *home)
{
    char path[SHARED_PATH_SIZE];
    draft_path(path, home);
    if (rename(file->path, path) != 0)
        return false;
    memcpy(file->path, path, sizeof path);
    return true;
}

bool shared_file_delete(const struct shared_file *file)
{
    if (file->directory >= 0)
        unlinkat(file->directory, SHARED_FILE_NAME, 0);
    return rmdir(file->path) == 0;
}

void shared_file_close(struct shared_file *file)
{
    if (file->page != NULL)
        munmap(file->page, sizeof *file->page);
    if (file->fd >= 0 && !file->is_carried)
        kernel_close(file->fd);
    if (file->directory >= 0)
        kernel_close(file->directory);
    start_closed(file);
}

static bool lock_bytes(const struct shared_file *file, int command, short type, int first,
                       int count)
{
    struct flock lock = {.l_type = type, .l_whence = SEEK_SET, .l_start = first, .l_len = count};
    return with_errno(KERNEL(SYS_FCNTL, file->fd, command, &lock)) == 0;
}

bool shared_file_lock_without_slot(const struct shared_file *file)
{
    return lock_bytes(file, F_OFD_SETLK, F_RDLCK, SHARED_SLOTS, 1);
}

// A lock on a carried open would be everybody's, so there it is the process's.
static bool lock_slots(const struct shared_file *file, short type, int first, int count)
{
    return lock_bytes(file, file->is_carried ? F_SETLK : F_OFD_SETLK, type, first, count);
}

int shared_file_lock_slot(const struct shared_file *file, pid_t pid, const bool *holds)
{
    for (unsigned tries = 0; tries < SLOT_TRIES; tries++) {
        int slot = (int)(((unsigned)pid + tries * SLOT_STRIDE) % SHARED_SLOTS);
        if ((holds == NULL || !holds[slot]) && lock_slots(file, F_WRLCK, slot, 1))
            return slot;
    }
    return SHARED_SLOTS;
}

bool shared_file_lock_job(const struct shared_file *file, unsigned index, short type)
{
    return lock_slots(file, type, JOB_LOCKS_FIRST + (int)index, 1);
}

bool shared_file_relock_slot(const struct shared_file *file, int slot)
{
    return lock_slots(file, F_WRLCK, slot, 1);
}

void shared_file_unlock_slot(const struct shared_file *file, int slot)
{
    lock_slots(file, F_UNLCK, slot, 1);
}

// A process's lock outlives an exec, and the slot of the program before has to be given up.
int shared_file_lock(const struct shared_file *file, pid_t pid)
{
    if (file->is_carried)
        lock_slots(file, F_UNLCK, 0, SHARED_SLOTS);
    int slot = shared_file_lock_slot(file, pid, NULL);
    return slot < SHARED_SLOTS || shared_file_lock_without_slot(file) ? slot : -1;
}

bool shared_file_is_locked(const struct shared_file *file, int first, int count)
{
    struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = first, .l_len = count};
    return KERNEL(SYS_FCNTL, file->fd, F_OFD_GETLK, &lock) != 0 || lock.l_type != F_UNLCK;
}

// Another user's directory can be seen but not entered. It is last modified as its pool is made.
uint64_t shared_file_origin(const struct shared_file *file)
{
    const char *base = strrchr(file->path, '/');
    const char *mark = strstr(base, "-" SURROGATE_MARK);
    if (mark == NULL)
        return 0;
    char path[SHARED_PATH_SIZE];
    struct text text = text_in(path, sizeof path);
    text_add_bytes(&text, file->path, (size_t)(base - file->path));
    text_add(&text, "/" PATH_PREFIX);
    text_add(&text, mark + strlen("-" SURROGATE_MARK));
    struct stat status;
    if (lstat(path, &status) != 0)
        return 0;
    return status.st_ino + (uint64_t)status.st_mtim.tv_sec * NS_PER_S +
           (uint64_t)status.st_mtim.tv_nsec;
}

uint32_t shared_pid_namespace(void)
{
    struct stat status;
    return stat("/proc/self/ns/pid", &status) == 0 ? (uint32_t)status.st_ino : 0;
}

bool shared_file_is_deleted(const struct shared_file *file)
{
    struct stat status;
    return fstatat(file->directory, SHARED_FILE_NAME, &status, AT_SYMLINK_NOFOLLOW) != 0 ||
           status.st_ino != file->inode;
}

// The search takes about 1 ms for each MB, so the answer for a large program is kept in a file
// beside the user's pools. That is a table of words, each a hash of a program's file with the
// answer in its lowest bit. A word is written whole and may be overwritten, so it needs no lock.
#include "shim/process/own_calls.h"

#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/base/span.h"
#include "core/exec/own_calls.h"
#include "core/os/kernel.h"
#include "core/shared/shared.h"
#include "shim/sys/sandbox.h"

// Less is searched faster than the file is read.
#define REMEMBERED_BYTES_MIN (48 * 1024)
#define ANSWERS 1021
#define FILE_NAME_END "-programs-2" // with the version of the format, and of the search

static size_t code_size(const ElfW(Phdr) * segment)
{
    bool is_code =
        segment->p_type == PT_LOAD && (segment->p_flags & (PF_X | PF_R)) == (PF_X | PF_R);
    return is_code ? segment->p_filesz : 0;
}

static bool search(const struct dl_phdr_info *program)
{
    for (int i = 0; i < program->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &program->dlpi_phdr[i];
        if (code_has_own_socket_calls((const void *)(program->dlpi_addr + segment->p_vaddr),
                                      code_size(segment)))
            return true;
    }
    return false;
}

// -1 unless it is this user's own.
static int open_answers(void)
{
    struct shared_home home;
    struct stat status;
    char buffer[SHARED_PATH_SIZE];
    struct text path = text_in(buffer, sizeof buffer);
    shared_home_find(&home, NULL, NULL);
    text_add(&path, home.directory);
    text_add(&path, "/.bwthrottle-");
    text_add_number(&path, home.user);
    text_add(&path, FILE_NAME_END);
    int fd = (int)KERNEL(SYS_openat, AT_FDCWD, buffer,
                         O_RDWR | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
    if (fd < 0 || (fstat(fd, &status) == 0 && S_ISREG(status.st_mode) &&
                   status.st_uid == home.user && status.st_nlink == 1))
        return fd < 0 ? -1 : fd;
    kernel_close(fd);
    return -1;
}

// Even, and never 0.
static uint64_t key_of(const struct stat *file)
{
    const uint64_t traits[] = {file->st_dev, file->st_ino, (uint64_t)file->st_size,
                               (uint64_t)file->st_ctim.tv_sec, (uint64_t)file->st_ctim.tv_nsec};
    uint64_t key = 0;
    for (size_t i = 0; i < COUNT_OF(traits); i++)
        key = (key ^ key >> 29 ^ traits[i]) * UINT64_C(0x9e3779b97f4a7c15);
    return key << 2 | 2;
}

// A write past the limit on file size would kill the program.
static bool may_write_answers(void)
{
    struct rlimit size;
    return getrlimit(RLIMIT_FSIZE, &size) == 0 && size.rlim_cur >= ANSWERS * sizeof(uint64_t);
}

bool own_calls_are_in(const struct dl_phdr_info *program)
{
    struct stat file;
    size_t size = 0;
    for (int i = 0; i < program->dlpi_phnum; i++)
        size += code_size(&program->dlpi_phdr[i]);
    // Started as `ld.so PROGRAM`, it has no base, and its file is the loader's.
    int answers = size >= REMEMBERED_BYTES_MIN && sandbox_allows(CALL_OPEN) &&
                          getauxval(AT_BASE) != 0 && stat("/proc/self/exe", &file) == 0
                      ? open_answers()
                      : -1;
    if (answers < 0)
        return search(program);
    uint64_t key = key_of(&file);
    uint64_t word = 0;
    off_t place = (off_t)(key % ANSWERS * sizeof word);
    if (pread(answers, &word, sizeof word, place) != sizeof word || (word & ~UINT64_C(1)) != key) {
        word = key | search(program);
        if (may_write_answers() && pwrite(answers, &word, sizeof word, place) < 0)
            word &= 1; // it is searched again next time
    }
    kernel_close(answers);
    return word & 1;
}

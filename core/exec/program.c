#undef _FILE_OFFSET_BITS
#define _FILE_OFFSET_BITS 64

#include "core/exec/program.h"

#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "core/base/base.h"
#include "core/base/environment.h"
#include "core/base/file_name.h"
#include "core/base/log.h"
#include "core/base/span.h"
#include "core/exec/handover.h"
#include "core/os/kernel.h"

#define SCRIPT_DEPTH 5
#define SEGMENTS_MAX 24
#define PEEK_SIZE 1024

// The linker defines it: the header of the file that this code is in.
extern const ElfW(Ehdr) __ehdr_start __attribute__((visibility("hidden")));

#ifdef __GLIBC__
#define WE_USE_MUSL false
#else
#define WE_USE_MUSL true
#endif

static bool is_executable(int directory, const char *path, struct stat *status)
{
    return fstatat(directory, path, status, 0) == 0 && S_ISREG(status->st_mode) &&
           (status->st_mode & (S_IXUSR | S_IXGRP | S_IXOTH)) != 0;
}

const char *program_find(const char *name, const char *search_path, char found[PATH_MAX])
{
    if (strchr(name, '/') != NULL)
        return name;
    struct span rest = span_of(search_path != NULL ? search_path : "/bin:/usr/bin");
    for (bool more = true; more;) {
        struct span directory;
        struct stat status;
        more = span_split(rest, ":", &directory, &rest);
        struct text path = text_in(found, PATH_MAX);
        text_add_bytes(&path, directory.data, directory.length);
        text_add(&path, directory.length > 0 ? "/" : "./");
        text_add(&path, name);
        if (!path.truncated && is_executable(AT_FDCWD, found, &status) && access(found, X_OK) == 0)
            return found;
    }
    return NULL;
}

// Returns how many bytes it got.
static size_t peek(int fd, uint64_t offset, uint64_t size, void *buffer, size_t room)
{
    ssize_t got = pread(fd, buffer, (size_t)min_u64(size, room), (off_t)offset);
    return got > 0 ? (size_t)got : 0;
}

bool program_notes_say_go(const void *notes, size_t size)
{
    static const struct {
        uint32_t type;
        char owner[4];
    } build_id = {4, "Go"};
    return memmem(notes, size, &build_id, sizeof build_id) != NULL;
}

// A Go program can be linked without its note, but keeps this section even when stripped.
static bool sections_say_go(int fd, const ElfW(Ehdr) * header)
{
    static const char section[] = ".go.buildinfo";
    ElfW(Shdr) names;
    char bytes[PEEK_SIZE];
    uint64_t offset = header->e_shoff + (uint64_t)header->e_shstrndx * sizeof names;
    if (peek(fd, offset, sizeof names, &names, sizeof names) != sizeof names)
        return false;
    size_t size = peek(fd, names.sh_offset, names.sh_size, bytes, sizeof bytes);
    return memmem(bytes, size, section, sizeof section) != NULL;
}

// The dynamic loader has no interpreter either, but unlike a static program it has a soname.
static bool names_itself(const ElfW(Dyn) * entries, size_t size)
{
    for (size_t i = 0; i < size / sizeof *entries && entries[i].d_tag != DT_NULL; i++)
        if (entries[i].d_tag == DT_SONAME)
            return true;
    return false;
}

struct traits {
    bool dynamic, go, other_libc, lacks_loader;
};

static void read_segment(int fd, const ElfW(Phdr) * segment, struct traits *traits)
{
    ElfW(Dyn) bytes[PEEK_SIZE / sizeof(ElfW(Dyn))];
    uint32_t type = segment->p_type;
    if (type != PT_INTERP && type != PT_NOTE && (type != PT_DYNAMIC || traits->dynamic))
        return;
    size_t size = peek(fd, segment->p_offset, segment->p_filesz, bytes, sizeof bytes);
    if (type == PT_INTERP) {
        traits->dynamic = true;
        traits->other_libc = (memmem(bytes, size, "ld-musl", 7) != NULL) != WE_USE_MUSL;
        traits->lacks_loader = traits->other_libc && memchr(bytes, 0, size) != NULL &&
                               access((const char *)bytes, X_OK) != 0;
    } else if (type == PT_NOTE) {
        traits->go |= program_notes_say_go(bytes, size);
    } else {
        traits->dynamic = names_itself(bytes, size);
    }
}

static bool is_same_family(unsigned machine)
{
    unsigned ours = __ehdr_start.e_machine;
    if (ours == EM_X86_64 || ours == EM_386)
        return machine == EM_X86_64 || machine == EM_386;
    return machine == ours || machine == EM_AARCH64 || machine == EM_ARM;
}

static enum program_kind kind_of_elf(int fd, const ElfW(Ehdr) * header, bool *may_not_run)
{
    *may_not_run = (header->e_type != ET_EXEC && header->e_type != ET_DYN) ||
                   (!is_same_family(header->e_machine) &&
                    access("/proc/sys/fs/binfmt_misc/status", F_OK) != 0);
    if (header->e_ident[EI_CLASS] != __ehdr_start.e_ident[EI_CLASS] ||
        header->e_ident[EI_DATA] != __ehdr_start.e_ident[EI_DATA] ||
        header->e_machine != __ehdr_start.e_machine)
        return PROGRAM_OTHER_ARCHITECTURE;
    ElfW(Phdr) segments[SEGMENTS_MAX];
    size_t size =
        peek(fd, header->e_phoff, header->e_phnum * sizeof *segments, segments, sizeof segments);
    if (size < sizeof *segments)
        return PROGRAM_ORDINARY;
    struct traits traits = {0};
    for (size_t i = 0; i < size / sizeof *segments; i++)
        read_segment(fd, &segments[i], &traits);
    *may_not_run |= traits.lacks_loader;
    if (traits.other_libc)
        return PROGRAM_OTHER_LIBC;
    if (traits.go || sections_say_go(fd, header))
        return traits.dynamic ? PROGRAM_GO : PROGRAM_STATIC_GO;
    return traits.dynamic ? PROGRAM_ORDINARY : PROGRAM_STATIC;
}

static bool may_gain_privileges(int fd)
{
    struct statvfs mount;
    return KERNEL(SYS_prctl, PR_GET_NO_NEW_PRIVS) != 1 &&
           (fstatvfs(fd, &mount) != 0 || (mount.f_flag & ST_NOSUID) == 0);
}

// The loader ignores LD_PRELOAD in a program that starts with more than its user has.
static enum program_kind privileges_of(int fd, const struct stat *status)
{
    bool sets_user = (status->st_mode & S_ISUID) != 0 && status->st_uid != getuid();
    bool sets_group = (status->st_mode & (S_ISGID | S_IXGRP)) == (S_ISGID | S_IXGRP) &&
                      status->st_gid != getgid();
    if (sets_user || sets_group)
        return may_gain_privileges(fd) ? PROGRAM_SET_ID : PROGRAM_ORDINARY;
    bool capable = fgetxattr(fd, "security.capability", NULL, 0) > 0 && getuid() != 0;
    return capable && may_gain_privileges(fd) ? PROGRAM_CAPABLE : PROGRAM_ORDINARY;
}

static void take_interpreter(struct program *program, const char *line)
{
    line += strspn(line, " \t");
    struct text text = text_in(program->interpreter, sizeof program->interpreter);
    text_add_bytes(&text, line, strcspn(line, " \t\n"));
}

// True if it is a script, whose interpreter comes next.
static bool inspect_file(struct program *program, int directory, const char *path)
{
    struct stat status;
    program->kind = PROGRAM_MISSING;
    if (!is_executable(directory, path, &status))
        return false;
    program->identity = (uint64_t)status.st_dev << 40 ^ status.st_ino;
    union {
        ElfW(Ehdr) elf;
        char line[INTERPRETER_SIZE + 1];
    } start = {.line = ""};
    int fd = openat(directory, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    program->is_unreadable = fd < 0 && errno == EACCES;
    size_t size = peek(fd, 0, INTERPRETER_SIZE, &start, INTERPRETER_SIZE);
    bool is_script = strncmp(start.line, "#!", 2) == 0;
    program->kind = is_script ? PROGRAM_ORDINARY : privileges_of(fd, &status);
    if (is_script)
        take_interpreter(program, start.line + 2);
    else if (program->kind == PROGRAM_ORDINARY && size >= sizeof start.elf &&
             memcmp(start.line, ELFMAG, SELFMAG) == 0)
        program->kind = kind_of_elf(fd, &start.elf, &program->may_not_run);
    if (fd >= 0)
        kernel_close(fd);
    return is_script;
}

void program_inspect(struct program *program, int directory, const char *path)
{
    program->interpreter[0] = '\0';
    program->may_not_run = program->is_unreadable = false;
    for (int depth = 0; depth < SCRIPT_DEPTH && inspect_file(program, directory, path); depth++) {
        // The kernel fails such a script with ENOEXEC, and execvp then hands it to the shell.
        if (program->interpreter[0] == '\0')
            return;
        directory = AT_FDCWD;
        path = program->interpreter;
    }
}

// Each of its commands is a link to it.
bool program_is_snap(const char *path)
{
    char link[32];
    char real[INTERPRETER_SIZE] = "";
    long fd = KERNEL(SYS_openat, AT_FDCWD, path, O_PATH | O_CLOEXEC);
    if (fd < 0)
        return false;
    struct text text = text_in(link, sizeof link);
    text_add_fd_path(&text, (int)fd);
    KERNEL(SYS_readlinkat, AT_FDCWD, link, real, sizeof real - 1);
    kernel_close((int)fd);
    return strcmp(file_name(real), "snap") == 0;
}

bool program_loads_shim(enum program_kind kind)
{
    return kind == PROGRAM_ORDINARY || kind == PROGRAM_GO;
}

bool program_needs_warning(const struct program *program)
{
    return program->kind != PROGRAM_MISSING &&
           (!program_loads_shim(program->kind) || program->is_unreadable);
}

bool program_suits_relay(enum program_kind kind)
{
    return kind == PROGRAM_GO || kind == PROGRAM_STATIC_GO || kind == PROGRAM_STATIC ||
           kind == PROGRAM_OTHER_ARCHITECTURE || kind == PROGRAM_OTHER_LIBC;
}

static const char *trouble_with(enum program_kind kind)
{
    switch (kind) {
    case PROGRAM_GO:
        return "is a Go program, which bypasses libc";
    case PROGRAM_ORDINARY:
        return "cannot be read, and could be statically linked";
    case PROGRAM_STATIC_GO:
        return "is a statically linked Go program";
    case PROGRAM_STATIC:
        return "is statically linked";
    case PROGRAM_OTHER_ARCHITECTURE:
        return "is built for another architecture";
    case PROGRAM_OTHER_LIBC:
        return "is built for another C library";
    case PROGRAM_CAPABLE:
        return "has file capabilities, so it ignores LD_PRELOAD";
    default:
        return "is set-uid or set-gid, so it ignores LD_PRELOAD";
    }
}

void program_add_remedy(struct text *text)
{
    const char *obstacle = environment_get(environ, NO_RELAY_VARIABLE);
    text_add(text, obstacle != NULL ? "; the relay, which could limit it, cannot start: "
                                    : "; use bwthrottle --engine relay");
    for (; obstacle != NULL && *obstacle >= ' ' && *obstacle <= '~'; obstacle++)
        text_add_char(text, *obstacle);
}

void program_explain(const struct program *program, const char *name, struct text *text)
{
    text_add_quoted(text, name, strlen(name));
    text_add(text,
             program->kind == PROGRAM_ORDINARY ? " may not be limited: " : " is not limited: ");
    if (program->interpreter[0] != '\0') {
        text_add(text, "its interpreter ");
        text_add_quoted(text, program->interpreter, strlen(program->interpreter));
        text_add(text, " ");
    } else {
        text_add(text, "it ");
    }
    text_add(text, trouble_with(program->kind));
    if (program_suits_relay(program->kind))
        program_add_remedy(text);
    else if (program->kind == PROGRAM_SET_ID || program->kind == PROGRAM_CAPABLE)
        text_add(text, ATTACH_REMEDY);
}

void program_warn(const struct program *program, const char *name)
{
    char buffer[LOG_LINE_MAX];
    struct text text = text_in(buffer, sizeof buffer);
    program_explain(program, name, &text);
    log_line(LEVEL_WARN, buffer);
}

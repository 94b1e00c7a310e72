// Kinds of programs, told from small files built here.
#include "core/exec/program.h"

#include <fcntl.h>
#include <link.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "core/exec/own_calls.h"
#include "test/support/check.h"

struct image {
    ElfW(Ehdr) header;
    ElfW(Phdr) segments[3];
    ElfW(Shdr) names;
    char loader[32];
    uint32_t note[4];
    ElfW(Dyn) dynamic[2];
    char section_names[32];
};

static char directory[] = "/tmp/bwthrottle-test.XXXXXX";

static void clean_up(void)
{
    unlink("program");
    unlink("script");
    rmdir(directory);
}

static void write_file(const char *name, const void *bytes, size_t size)
{
    static bool started;
    if (!started)
        CHECK(mkdtemp(directory) != NULL && chdir(directory) == 0 && atexit(clean_up) == 0);
    started = true;
    int fd = open(name, O_WRONLY | O_CREAT | O_TRUNC, 0755);
    CHECK(write(fd, bytes, size) == (ssize_t)size && close(fd) == 0);
}

#define SEGMENT(type, member)                                                                      \
    (ElfW(Phdr))                                                                                   \
    {                                                                                              \
        .p_type = (type), .p_offset = offsetof(struct image, member),                              \
        .p_filesz = sizeof((struct image *)0)->member                                              \
    }

// A static program for this machine.
static struct image plain_image(void)
{
    struct image image = {.segments[1] = SEGMENT(PT_NOTE, note),
                          .segments[2] = SEGMENT(PT_DYNAMIC, dynamic),
                          .names = {.sh_offset = offsetof(struct image, section_names),
                                    .sh_size = sizeof image.section_names}};
    int self = open("/proc/self/exe", O_RDONLY);
    CHECK(read(self, &image.header, sizeof image.header) > 0 && close(self) == 0);
    image.header.e_phoff = offsetof(struct image, segments);
    image.header.e_phnum = 3;
    image.header.e_shoff = offsetof(struct image, names);
    image.header.e_shstrndx = 0;
    return image;
}

static struct image dynamic_image(bool own_libc)
{
#ifdef __GLIBC__
    bool musl = !own_libc;
#else
    bool musl = own_libc;
#endif
    struct image image = plain_image();
    image.segments[0] = SEGMENT(PT_INTERP, loader);
    snprintf(image.loader, sizeof image.loader, "/lib/ld-%s.so.1", musl ? "musl-any" : "linux");
    return image;
}

static enum program_kind kind_at(const char *path)
{
    struct program program;
    program_inspect(&program, AT_FDCWD, path);
    return program.kind;
}

static enum program_kind kind_of(const struct image *image)
{
    write_file("program", image, sizeof *image);
    return kind_at("program");
}

TEST(a_program_without_a_loader_is_static_unless_it_is_the_loader)
{
    struct image image = plain_image();
    CHECK_EQ(kind_of(&image), PROGRAM_STATIC);
    image.dynamic[0].d_tag = DT_SONAME;
    CHECK_EQ(kind_of(&image), PROGRAM_ORDINARY);
    CHECK_EQ(kind_at("/proc/self/exe"), PROGRAM_ORDINARY);
}

TEST(go_is_known_by_its_note_or_by_its_section)
{
    struct image image = plain_image();
    memcpy(image.note, (uint32_t[]){4, 0, 4}, 12);
    memcpy(&image.note[3], "Go\0", 4);
    CHECK_EQ(kind_of(&image), PROGRAM_STATIC_GO);
    image = dynamic_image(true);
    CHECK_EQ(kind_of(&image), PROGRAM_ORDINARY);
    memcpy(image.section_names + 1, ".go.buildinfo", sizeof ".go.buildinfo");
    CHECK_EQ(kind_of(&image), PROGRAM_GO);
}

TEST(another_machine_word_size_or_libc_is_noticed)
{
    struct image image = dynamic_image(false);
    CHECK_EQ(kind_of(&image), PROGRAM_OTHER_LIBC);
    image.header.e_machine = EM_SPARC;
    CHECK_EQ(kind_of(&image), PROGRAM_OTHER_ARCHITECTURE);
    image = dynamic_image(true);
    image.header.e_ident[EI_CLASS] ^= ELFCLASS32 ^ ELFCLASS64;
    CHECK_EQ(kind_of(&image), PROGRAM_OTHER_ARCHITECTURE);
}

TEST(a_script_is_what_its_interpreter_is)
{
    char buffer[256];
    struct text text = text_in(buffer, sizeof buffer);
    struct program program;
    struct image image = plain_image();
    kind_of(&image);
    write_file("script", "#! ./program -e\n", 16);
    program_inspect(&program, AT_FDCWD, "script");
    program_explain(&program, "script", &text);
    CHECK_STR(buffer, "\"script\" is not limited: its interpreter \"./program\" is statically "
                      "linked; use bwthrottle --engine relay");
    write_file("script", "#!./script\n", 11);
    CHECK_EQ(kind_at("script"), PROGRAM_ORDINARY);
    write_file("script", "#!./absent\n", 11);
    CHECK_EQ(kind_at("script"), PROGRAM_MISSING);
}

TEST(set_uid_counts_only_where_it_changes_the_user)
{
    struct statvfs mount;
    struct image image = dynamic_image(true);
    kind_of(&image);
    CHECK_EQ(chmod("program", 04755), 0);
    CHECK_EQ(kind_at("program"), PROGRAM_ORDINARY);
    if (statvfs(".", &mount) != 0 || (mount.f_flag & ST_NOSUID) != 0 ||
        prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1 || chown("program", getuid() + 1, 0) != 0)
        check_skip("needs root, and a place where set-uid works");
    CHECK_EQ(chmod("program", 04755), 0);
    CHECK_EQ(kind_at("program"), PROGRAM_SET_ID);
    CHECK_EQ(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
    CHECK_EQ(kind_at("program"), PROGRAM_ORDINARY);
}

#if defined(__x86_64__) && defined(__LP64__)
#define HAS_OWN_CALLS(bytes) code_has_own_socket_calls(bytes, sizeof(bytes) - 1)

TEST(only_the_last_number_before_a_system_call_counts)
{
    // mov $sendto, %eax; mov $0, %r8d; syscall
    CHECK(HAS_OWN_CALLS("\xb8\x2c\0\0\0\x41\xb8\0\0\0\0\x0f\x05"));
    // Two sizes, of which the first is sendfile's number, and then a call's displacement.
    CHECK(!HAS_OWN_CALLS("\xb8\x28\0\0\0\xeb\x91\xb8\x20\0\0\0\xe8\x0f\x05\xa2\xf4"));
}
#endif

TEST(the_search_follows_path_and_skips_what_cannot_run)
{
    char found[PATH_MAX];
    write_file("program", "", 0);
    CHECK_STR(program_find("program", "/nonexistent::/bin", found), "./program");
    CHECK(program_find("program", "/nonexistent", found) == NULL);
    CHECK_EQ(chmod("program", 0644), 0);
    CHECK(program_find("program", ".", found) == NULL);
    CHECK_EQ(kind_at("."), PROGRAM_MISSING);
}

// What a dynamically linked program asks of its libraries.
#include <fcntl.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/launcher/launcher.h"

// The linker lets one name end another, so each may be the end of a longer one.
static bool names_a_start(struct span names)
{
    static const char *const calls[] = {"execve", "execv",  "execvp",      "execvpe",
                                        "execl",  "execlp", "execle",      "execveat",
                                        "system", "popen",  "posix_spawn", "posix_spawnp"};
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        if (memmem(names.data, names.length, calls[i], strlen(calls[i]) + 1))
            return true;
    }
    return false;
}

// The only table of strings that is loaded.
static struct span dynamic_names(struct span file)
{
    ElfW(Ehdr) header;
    ElfW(Shdr) section;
    memcpy(&header, file.data, sizeof header);
    for (uint64_t at = header.e_shoff, left = header.e_shnum;
         left > 0 && at <= file.length - sizeof section; at += sizeof section, left--) {
        memcpy(&section, file.data + at, sizeof section);
        if (section.sh_type == SHT_STRTAB && (section.sh_flags & SHF_ALLOC) &&
            section.sh_offset < file.length)
            return (struct span){file.data + section.sh_offset,
                                 min_u64(section.sh_size, file.length - section.sh_offset)};
    }
    return span_of("");
}

bool command_starts_others(const struct job *job)
{
    struct stat status;
    if (job->program.kind != PROGRAM_ORDINARY || job->program.interpreter[0] != '\0')
        return job->program.kind == PROGRAM_ORDINARY;
    int fd = open(job->path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    size_t size = fstat(fd, &status) == 0 ? (size_t)status.st_size : 0;
    char *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
    close(fd);
    if (bytes == MAP_FAILED)
        return false;
    // What is no ELF file goes to the shell.
    bool starts = size < sizeof(ElfW(Ehdr)) || memcmp(bytes, ELFMAG, SELFMAG) != 0 ||
                  names_a_start(dynamic_names((struct span){bytes, size}));
    munmap(bytes, size);
    return starts;
}

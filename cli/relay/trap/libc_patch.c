// Addresses are offsets into /proc/PID/mem, also where the relay has 32 bits.
#undef _FILE_OFFSET_BITS
#define _FILE_OFFSET_BITS 64

#include "cli/relay/trap/libc_patch.h"

#include <elf.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/sys/credentials.h"
#include "cli/sys/process.h"
#include "cli/sys/sockets.h"
#include "cli/sys/thread.h"
#include "core/base/base.h"
#include "core/base/file_name.h"
#include "core/exec/preload.h"

#define PLACES_MAX 12
#define FILES_REMEMBERED 31
#define SHAPE_BYTES 11
#define CALL_BYTES 2
#define LIBC_BYTES_MAX (2 << 20) // a linker keeps its code together

// mov $NUMBER, %eax
#define MOVE_OPCODE 0xb8
#define MOVE_BYTES 5

// Each begins at the instruction `syscall`.
static const struct shape {
    char before[SHAPE_BYTES], after[SHAPE_BYTES];
    bool follows_number;
} shapes[] = {
    // cmp $-4095, %rax; jae error; ret
    // test %eax, %eax; js 1f; ret; 1: cmp $-EINTR, %al; je to the move; error:
    {"\x0f\x05\x48\x3d\x01\xf0\xff\xff\x73\x01\xc3", "\x0f\x05\x85\xc0\x78\x01\xc3\x3c\xfc\x74\xf0",
     true},
    // _exit: cmp $-4096, %rax; jbe to a hlt before the move; neg %eax
    // cmp $-EINTR, %eax; je to the move; nopl (%rax); neg %eax
    {"\x0f\x05\x48\x3d\x00\xf0\xff\xff\x76\xf3\xf7", "\x0f\x05\x83\xf8\xfc\x74\xf7\x0f\x1f\x00\xf7",
     false},
};
static const char exit_start[] = {'\xf4', '\x89', '\xd0'}; // hlt; mov %edx, %eax

// Where the process has libc's code.
struct mapping {
    uint64_t start, end, offset, inode;
    bool is_library; // and not the static program itself
};

struct errand {
    struct notification notification;
    struct mapping code;
};

struct places {
    uint64_t inode, size; // of the mapping, which another may share
    unsigned count;
    struct place {
        uint64_t offset; // from its start
        const struct shape *shape;
    } place[PLACES_MAX];
};

static struct places remembered[FILES_REMEMBERED];
static pthread_mutex_t remembered_lock = PTHREAD_MUTEX_INITIALIZER;

// Without the relay none of these is ever interrupted.
static bool never_waits(const uint8_t *move)
{
    const struct abi *abi;
    int32_t number;
    memcpy(&number, move + 1, sizeof number);
    switch (*move == MOVE_OPCODE ? call_identify(abis->architecture, number, &abi) : CALL_UNKNOWN) {
    case CALL_SOCKET:
    case CALL_BIND:
    case CALL_GETSOCKNAME:
    case CALL_GETPEERNAME:
    case CALL_EPOLL_CREATE:
    case CALL_EPOLL_CREATE1:
    case CALL_EXECVE:
    case CALL_DUP:
    case CALL_DUP2:
        return true;
    default:
        return false;
    }
}

// `move` is MOVE_BYTES before where the shape would begin. A process that was stopped makes its
// call again, and may have been changed already.
static bool has_shape(const uint8_t *move, const struct shape *shape)
{
    const uint8_t *call = move + MOVE_BYTES;
    return (memcmp(call, shape->before, SHAPE_BYTES) == 0 ||
            memcmp(call, shape->after, SHAPE_BYTES) == 0) &&
           (shape->follows_number
                ? never_waits(move)
                : memcmp(call - sizeof exit_start, exit_start, sizeof exit_start) == 0);
}

static void search_code(const uint8_t *code, size_t size, uint64_t offset, struct places *places)
{
    const uint8_t *last = code + size - SHAPE_BYTES;
    for (const uint8_t *at = code + MOVE_BYTES;
         (at = memmem(at, last + CALL_BYTES - at, shapes->before, CALL_BYTES)); at++) {
        for (const struct shape *shape = shapes; shape < shapes + COUNT_OF(shapes); shape++) {
            if (places->count < PLACES_MAX && has_shape(at - MOVE_BYTES, shape))
                places->place[places->count++] = (struct place){offset + (at - code), shape};
        }
    }
}

static bool read_whole(int file, uint64_t offset, void *data, size_t size)
{
    return pread(file, data, size, (off_t)offset) == (ssize_t)size;
}

// The part of a static program's mapping that has libc, as offsets. The mapping could also hold
// data, such as another program.
static void narrow_to_libc(const struct errand *errand, uint64_t *start, uint64_t *end)
{
    const struct mapping *code = &errand->code;
    uint64_t caller = errand->notification.raw.data.instruction_pointer - code->start;
    int file = process_open(errand->notification.thread, "exe", O_RDONLY);
    uint64_t most = min_u64(*end, caller + LIBC_BYTES_MAX);
    Elf64_Ehdr header = {0};
    Elf64_Shdr section;
    *end = 0;
    read_whole(file, 0, &header, sizeof header);
    for (unsigned i = 0; i < header.e_shnum; i++) {
        if (!read_whole(file, header.e_shoff + i * sizeof section, &section, sizeof section))
            break;
        uint64_t first = section.sh_offset - code->offset;
        if ((section.sh_flags & SHF_EXECINSTR) && first <= caller &&
            caller - first < section.sh_size) {
            *start = max_u64(first, caller - min_u64(caller, LIBC_BYTES_MAX));
            *end = min_u64(most, first + section.sh_size);
        }
    }
    close_and_clear(&file);
}

static struct places search(const struct errand *errand, int memory)
{
    struct places places = {errand->code.inode, errand->code.end - errand->code.start, .count = 0};
    uint64_t start = 0;
    uint64_t end = places.size;
    if (!errand->code.is_library)
        narrow_to_libc(errand, &start, &end);
    uint8_t *code = end > start + MOVE_BYTES + SHAPE_BYTES ? malloc(end - start) : NULL;
    if (code && read_whole(memory, errand->code.start + start, code, end - start))
        search_code(code, end - start, start, &places);
    free(code);
    return places;
}

// False if the code is not as expected at one of the places.
static bool change(const struct mapping *code, int memory, const struct places *places)
{
    for (unsigned i = 0; i < places->count; i++) {
        const struct shape *shape = places->place[i].shape;
        uint64_t address = code->start + places->place[i].offset;
        uint8_t found[MOVE_BYTES + SHAPE_BYTES];
        if (!read_whole(memory, address - MOVE_BYTES, found, sizeof found) ||
            !has_shape(found, shape))
            return false;
        process_write_memory_by(memory, address, shape->after, SHAPE_BYTES);
    }
    return true;
}

static bool recall(const struct mapping *code, struct places *places)
{
    pthread_mutex_lock(&remembered_lock);
    *places = remembered[code->inode % FILES_REMEMBERED];
    pthread_mutex_unlock(&remembered_lock);
    return places->inode == code->inode && places->size == code->end - code->start;
}

static void patch(const struct errand *errand, int memory)
{
    const struct mapping *code = &errand->code;
    struct places places;
    if (recall(code, &places) && change(code, memory, &places))
        return;
    places = search(errand, memory);
    change(code, memory, &places);
    // What a process that was killed meanwhile has shown is incomplete.
    if (!notification_is_waiting(&errand->notification))
        return;
    pthread_mutex_lock(&remembered_lock);
    remembered[code->inode % FILES_REMEMBERED] = places;
    pthread_mutex_unlock(&remembered_lock);
}

// In a thread of its own: the code may be on a FUSE mount whose server needs the relay to go on.
static void *run_errand(void *argument)
{
    struct errand *errand = argument;
    int memory = process_open(errand->notification.thread, "mem", O_RDWR);
    if (memory >= 0 && notification_is_waiting(&errand->notification))
        patch(errand, memory);
    close_and_clear(&memory);
    notification_answer(&errand->notification, CALL_PROCEEDS);
    free(errand);
    return NULL;
}

// A line reads "START-END r-xp OFFSET DEVICE INODE PATH". False unless it is for code.
static bool read_mapping(char *line, struct mapping *mapping)
{
    static const char of_code[] = " r-xp ";
    const char *name = file_name(line);
    mapping->is_library = strncmp(name, "libc.so", 7) == 0 || strncmp(name, "libc-2.", 7) == 0;
    mapping->start = strtoull(line, &line, 16);
    mapping->end = strtoull(line + 1, &line, 16);
    if (strncmp(line, of_code, strlen(of_code)) != 0)
        return false;
    mapping->offset = strtoull(line + strlen(of_code), &line, 16);
    line = strchr(line + 1, ' ');
    mapping->inode = line ? strtoull(line, NULL, 10) : 0;
    return true;
}

// False if the process has the restart library, or will not say.
static bool find_libc(const struct notification *notification, struct mapping *libc)
{
    uint64_t caller = notification->raw.data.instruction_pointer;
    char path[PROCESS_PATH_SIZE];
    char *line = NULL;
    size_t room = 0;
    bool is_helped = false;
    pid_t thread = notification->thread;
    FILE *maps = INSPECTING(thread, fopen(process_path(path, thread, "maps"), "re"));
    if (!maps)
        return false;
    for (struct mapping next; !is_helped && getline(&line, &room, maps) > 0;) {
        is_helped = strstr(line, RESTART_NAME) != NULL;
        if (read_mapping(line, &next) && !libc->is_library &&
            (next.is_library || (next.start <= caller && caller < next.end)))
            *libc = next;
    }
    free(line);
    fclose(maps);
    return !is_helped && libc->end != 0;
}

int libc_patch_serve(const struct notification *notification)
{
    struct errand found = {.notification = *notification};
    struct places places;
    if (!find_libc(notification, &found.code) ||
        (recall(&found.code, &places) && places.count == 0))
        return CALL_PROCEEDS;
    struct errand *errand = malloc(sizeof found);
    if (errand && thread_start_detached(run_errand, memcpy(errand, &found, sizeof found)))
        return CALL_IS_BLOCKED;
    free(errand);
    return CALL_PROCEEDS;
}

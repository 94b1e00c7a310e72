#include "cli/relay/trap/static_restart.h"

#include <elf.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/sys/process.h"
#include "cli/sys/sockets.h"
#include "cli/sys/thread.h"
#include "core/base/base.h"

#define PLACES_MAX 12
#define PROGRAMS_REMEMBERED 31
#define SHAPE_BYTES 11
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

struct places {
    uint64_t caller; // the address of its set_tid_address, which few other programs share
    unsigned count;
    struct place {
        uint64_t address;
        const struct shape *shape;
    } place[PLACES_MAX];
};

static struct places remembered[PROGRAMS_REMEMBERED];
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

// `move` is MOVE_BYTES before where the shape would begin.
static bool is_to_change(const uint8_t *move, const struct shape *shape)
{
    const uint8_t *call = move + MOVE_BYTES;
    return memcmp(call, shape->before, SHAPE_BYTES) == 0 &&
           (shape->follows_number
                ? never_waits(move)
                : memcmp(call - sizeof exit_start, exit_start, sizeof exit_start) == 0);
}

static void search_code(const uint8_t *code, size_t size, uint64_t address, struct places *places)
{
    const uint8_t *end = code + size;
    for (const struct shape *shape = shapes; shape < shapes + COUNT_OF(shapes); shape++) {
        for (const uint8_t *at = code + MOVE_BYTES;
             places->count < PLACES_MAX && (at = memmem(at, end - at, shape->before, SHAPE_BYTES));
             at++) {
            if (is_to_change(at - MOVE_BYTES, shape))
                places->place[places->count++] = (struct place){address + (at - code), shape};
        }
    }
}

static bool read_whole(int file, uint64_t offset, void *data, size_t size)
{
    return pread(file, data, size, (off_t)offset) == (ssize_t)size;
}

// The section that has libc's code. A segment could also hold data, such as another program.
static void search_file(int file, struct places *places)
{
    Elf64_Ehdr header;
    Elf64_Shdr section;
    if (!read_whole(file, 0, &header, sizeof header) || header.e_type != ET_EXEC)
        return;
    for (unsigned i = 0; i < header.e_shnum; i++) {
        if (!read_whole(file, header.e_shoff + i * sizeof section, &section, sizeof section) ||
            !(section.sh_flags & SHF_EXECINSTR) || section.sh_size < MOVE_BYTES ||
            places->caller - section.sh_addr >= section.sh_size)
            continue;
        uint64_t middle = places->caller - section.sh_addr;
        uint64_t start = middle - min_u64(middle, LIBC_BYTES_MAX);
        size_t size = min_u64(section.sh_size, middle + LIBC_BYTES_MAX) - start;
        uint8_t *code = malloc(size);
        if (code && read_whole(file, section.sh_offset + start, code, size))
            search_code(code, size, section.sh_addr + start, places);
        free(code);
    }
}

// False if the program is not as expected at one of the places.
static bool change(const struct notification *notification, const struct places *places)
{
    int memory = process_open(notification->thread, "mem", O_RDWR);
    bool is_expected = memory >= 0 && notification_is_waiting(notification);
    for (unsigned i = 0; is_expected && i < places->count; i++) {
        const struct place *place = &places->place[i];
        uint8_t found[MOVE_BYTES + SHAPE_BYTES];
        is_expected = read_whole(memory, place->address - MOVE_BYTES, found, sizeof found) &&
                      is_to_change(found, place->shape);
        if (is_expected)
            process_write_memory_by(memory, place->address, place->shape->after, SHAPE_BYTES);
    }
    close_and_clear(&memory);
    return is_expected;
}

// In a thread of its own: the file may be large, or on a FUSE mount whose server needs the relay.
static void *learn(void *argument)
{
    struct notification *notification = argument;
    struct places places = {.caller = notification->raw.data.instruction_pointer};
    int file = process_open(notification->thread, "exe", O_RDONLY);
    if (file >= 0 && notification_is_waiting(notification)) {
        search_file(file, &places);
        change(notification, &places);
        pthread_mutex_lock(&remembered_lock);
        remembered[places.caller % PROGRAMS_REMEMBERED] = places;
        pthread_mutex_unlock(&remembered_lock);
    }
    close_and_clear(&file);
    notification_answer(notification, CALL_PROCEEDS);
    free(notification);
    return NULL;
}

int static_restart_serve(const struct notification *notification)
{
    uint64_t caller = notification->raw.data.instruction_pointer;
    pthread_mutex_lock(&remembered_lock);
    struct places places = remembered[caller % PROGRAMS_REMEMBERED];
    pthread_mutex_unlock(&remembered_lock);
    if (places.caller == caller && (places.count == 0 || change(notification, &places)))
        return CALL_PROCEEDS;
    struct notification *copy = malloc(sizeof *copy);
    if (copy && thread_start_detached(learn, memcpy(copy, notification, sizeof *copy)))
        return CALL_IS_BLOCKED;
    free(copy);
    return CALL_PROCEEDS;
}

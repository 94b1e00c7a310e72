#include "core/exec/own_calls.h"

#include <stdint.h>
#include <string.h>
#include <sys/syscall.h>

#if (defined(__x86_64__) && defined(__LP64__)) || defined(__aarch64__)

// How far before the instruction its number may be loaded.
#define REACH_BYTES 32

// No system call has this number, or a higher one.
#define NO_NUMBER 1024

// read and write are left out: runtimes make those for their own files.
static bool is_socket_call(uint32_t number)
{
    return number == SYS_connect || number == SYS_accept || number == SYS_accept4 ||
           number == SYS_sendfile || number == SYS_sendto || number == SYS_recvfrom ||
           number == SYS_sendmsg || number == SYS_recvmsg || number == SYS_sendmmsg ||
           number == SYS_recvmmsg;
}

static uint32_t word_at(const uint8_t *at)
{
    uint32_t word;
    memcpy(&word, at, sizeof word);
    return word;
}

#ifdef __x86_64__
static const uint8_t instruction[] = {0x0f, 0x05}; // syscall

// mov $N, %eax, or mov $N, %rax. With the prefix 0x41 the first may be a move to %r8d, an argument.
static uint32_t number_loaded(const uint8_t *start, const uint8_t *at, const uint8_t *call)
{
    bool is_move = at[0] == 0xb8 || (at - start >= 2 && memcmp(at - 2, "\x48\xc7\xc0", 3) == 0);
    if (!is_move || call - at <= 4)
        return NO_NUMBER;
    uint32_t number = word_at(at + 1);
    return at > start && at[-1] == 0x41 && !is_socket_call(number) ? NO_NUMBER : number;
}
#else
static const uint8_t instruction[] = {0x01, 0x00, 0x00, 0xd4}; // svc 0

// mov w8, N, or mov x8, N.
static uint32_t number_loaded(const uint8_t *start, const uint8_t *at, const uint8_t *call)
{
    (void)start;
    bool is_move = (call - at) % 4 == 0 && (word_at(at) & 0x7fe0001f) == 0x52800008;
    return is_move ? word_at(at) >> 5 & 0xffff : NO_NUMBER;
}
#endif

// Only the last load counts. A large program has the instruction's bytes inside others by chance.
static bool makes_socket_call(const uint8_t *start, const uint8_t *call)
{
    uint32_t number = NO_NUMBER;
    for (int back = 1; back <= REACH_BYTES && back <= call - start && number >= NO_NUMBER; back++)
        number = number_loaded(start, call - back, call);
    return is_socket_call(number);
}

// The instruction's last byte is its rarest.
bool code_has_own_socket_calls(const void *code, size_t size)
{
    const size_t before = sizeof instruction - 1;
    const uint8_t *start = code;
    const uint8_t *end = start + size;
    for (const uint8_t *last = start + before;
         last < end && (last = memchr(last, instruction[before], (size_t)(end - last))); last++) {
        const uint8_t *call = last - before;
        if (memcmp(call, instruction, before) == 0 && makes_socket_call(start, call))
            return true;
    }
    return false;
}

#else

bool code_has_own_socket_calls(const void *code, size_t size)
{
    (void)code;
    (void)size;
    return false;
}

#endif

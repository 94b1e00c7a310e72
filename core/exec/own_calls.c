#include "core/exec/own_calls.h"

#include <stdint.h>
#include <string.h>
#include <sys/syscall.h>

#if (defined(__x86_64__) && defined(__LP64__)) || defined(__aarch64__)

// How far before the instruction its number may be loaded.
#define REACH_BYTES 32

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

// mov $N, %eax, or mov $N, %rax.
static bool loads_socket_call(const uint8_t *start, const uint8_t *at, const uint8_t *call)
{
    bool is_move = at[0] == 0xb8 || (at - start >= 2 && memcmp(at - 2, "\x48\xc7\xc0", 3) == 0);
    return is_move && call - at > 4 && is_socket_call(word_at(at + 1));
}
#else
static const uint8_t instruction[] = {0x01, 0x00, 0x00, 0xd4}; // svc 0

// mov w8, N, or mov x8, N.
static bool loads_socket_call(const uint8_t *start, const uint8_t *at, const uint8_t *call)
{
    (void)start;
    return (call - at) % 4 == 0 && (word_at(at) & 0x7fe0001f) == 0x52800008 &&
           is_socket_call(word_at(at) >> 5 & 0xffff);
}
#endif

// The instruction's last byte is its rarest.
bool code_has_own_socket_calls(const void *code, size_t size)
{
    const size_t before = sizeof instruction - 1;
    const uint8_t *start = code;
    const uint8_t *end = start + size;
    for (const uint8_t *last = start + before;
         last < end && (last = memchr(last, instruction[before], (size_t)(end - last))); last++) {
        const uint8_t *call = last - before;
        if (memcmp(call, instruction, before) != 0)
            continue;
        for (const uint8_t *at = call - start > REACH_BYTES ? call - REACH_BYTES : start; at < call;
             at++) {
            if (loads_socket_call(start, at, call))
                return true;
        }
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

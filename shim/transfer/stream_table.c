// Puts the limiter under glibc's streams, by replacing two slots of their method tables.
// fopencookie would be the supported way, but its streams have no fileno.
#include "shim/transfer/stream_table.h"
#include "shim/state/lock.h"
#include "shim/state/process.h"
#include "shim/state/say.h"
#include "shim/sys/patch.h"
#include "shim/sys/real.h"
#include "shim/transfer/buffer.h"
#include "shim/transfer/transfer.h"

static _Atomic bool replaced;

ssize_t write_patiently(int fd, const char *buffer, ssize_t size)
{
    ssize_t done = 0;
    while (done < size) {
        ssize_t result = transfer_run_plain((struct transfer){.fd = fd,
                                                              .direction = UP,
                                                              .traits = PATIENT | PLAIN_WRITE,
                                                              .size = (size_t)(size - done),
                                                              .data = buffer + done,
                                                              .move = move_write});
        if (result < 0)
            break;
        done += result;
    }
    return done;
}

#ifdef __GLIBC__
#include <sys/mman.h>

#define WEAK __attribute__((weak))
#define READ_SLOT 14
#define WRITE_SLOT 15

extern WEAK real_function _IO_file_jumps[], _IO_wfile_jumps[];
WEAK ssize_t _IO_file_read(FILE *stream, void *buffer, ssize_t size);
WEAK ssize_t _IO_file_write(FILE *stream, const void *buffer, ssize_t size);

static ssize_t stream_read(FILE *stream, void *buffer, ssize_t size)
{
    if (!transfer_is_wanted(stream->_fileno, 0))
        return _IO_file_read(stream, buffer, size);
    return transfer_run_plain((struct transfer){.fd = stream->_fileno,
                                                .direction = DOWN,
                                                .size = (size_t)size,
                                                .data = buffer,
                                                .move = move_read});
}

static ssize_t stream_write(FILE *stream, const void *buffer, ssize_t size)
{
    if (!transfer_is_wanted(stream->_fileno, 0))
        return _IO_file_write(stream, buffer, size);
    ssize_t done = write_patiently(stream->_fileno, buffer, size);
    if (done < size)
        stream->_flags |= _IO_ERR_SEEN;
    return done;
}

static bool replace_slot(real_function *slot, real_function expected, real_function replacement)
{
    return expected && *slot == expected &&
           patch_word((uintptr_t *)slot, (uintptr_t)replacement, PROT_READ);
}

static bool replace_in(real_function *table)
{
    return table &&
           replace_slot(&table[READ_SLOT], (real_function)_IO_file_read,
                        (real_function)stream_read) &&
           replace_slot(&table[WRITE_SLOT], (real_function)_IO_file_write,
                        (real_function)stream_write);
}

static bool replace_all(void)
{
    return replace_in(_IO_file_jumps) && replace_in(_IO_wfile_jumps);
}

void streams_flush_at_exit(void)
{
    // glibc's fcloseall is the flush that exit does. It closes no descriptor.
    if (replaced)
        fcloseall();
}
#else
static bool replace_all(void)
{
    return false;
}

void streams_flush_at_exit(void)
{
}
#endif

void streams_expect_socket(bool certain)
{
    static _Atomic bool tried;
    static _Atomic bool warned;
    if (!LOAD_RELAXED(&replaced)) {
        process_lock();
        if (!atomic_exchange(&tried, true))
            STORE_RELAXED(&replaced, replace_all());
        process_unlock();
    }
    if (!LOAD_RELAXED(&replaced) && certain)
        say_unlimited(&warned, "stdio on a socket", "this C library's streams cannot be reached");
}

static void expect_standard_stream(void)
{
    streams_expect_socket(true);
}

void (*descriptor_on_standard_socket)(void) = expect_standard_stream;

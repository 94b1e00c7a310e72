#include "core/base/errno_text.h"

#include <errno.h>

#include "core/base/base.h"

// Arrays, not pointers, so that the table needs no relocation when the shim is loaded.
static const struct {
    short error;
    char words[46];
} table[] = {
    {EACCES, "permission denied"},
    {EPERM, "permission denied"},
    {ENOENT, "no such file or directory"},
    {ENOTDIR, "not a directory"},
    {EISDIR, "it is a directory"},
    {ENOTEMPTY, "it holds other files"},
    {ENAMETOOLONG, "the name is too long"},
    {ELOOP, "too many symbolic links"},
    {EROFS, "the file system is read-only"},
    {ETXTBSY, "it is open for writing"},
    {ENOSPC, "the file system is full"},
    {EDQUOT, "the file system is full"},
    {EFBIG, "the file size limit (ulimit -f) is too low"},
    {EIO, "input/output error"},
    {ENXIO, "nothing reads from it"},
    {EPIPE, "nothing reads from it"},
    {EAGAIN, "its reader is not keeping up"},
    {EMFILE, "too many open files"},
    {ENFILE, "too many open files"},
    {ENOMEM, "out of memory"},
    {ECONNREFUSED, "connection refused"},
    {ETIMEDOUT, "timed out"},
    {EHOSTUNREACH, "host unreachable"},
    {EHOSTDOWN, "host down"},
    {ENETUNREACH, "network unreachable"},
    {ENETDOWN, "network down"},
    {ENONET, "host isolated"},
};

void text_add_error(struct text *text, int error)
{
    for (size_t i = 0; i < COUNT_OF(table); i++) {
        if (table[i].error == error) {
            text_add(text, table[i].words);
            return;
        }
    }
    text_add(text, "error ");
    text_add_number(text, (uint64_t)error);
}

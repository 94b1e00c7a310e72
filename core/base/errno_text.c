#include "core/base/errno_text.h"

#include <errno.h>

static const char *words_for(int error)
{
    switch (error) {
    case EACCES:
    case EPERM:
        return "permission denied";
    case ENOENT:
        return "no such file or directory";
    case ENOTDIR:
        return "not a directory";
    case EISDIR:
        return "it is a directory";
    case ENOTEMPTY:
        return "it holds other files";
    case EROFS:
        return "the file system is read-only";
    case ENOSPC:
    case EDQUOT:
        return "the file system is full";
    case EFBIG:
        return "the file size limit (ulimit -f) is too low";
    case EMFILE:
    case ENFILE:
        return "too many open files";
    case ENOMEM:
        return "out of memory";
    default:
        return NULL;
    }
}

void text_add_error(struct text *text, int error)
{
    const char *words = words_for(error);
    text_add(text, words != NULL ? words : "error ");
    if (words == NULL)
        text_add_number(text, (uint64_t)error);
}

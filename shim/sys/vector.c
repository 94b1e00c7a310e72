#include "shim/sys/vector.h"

#include <limits.h>

#include "core/base/base.h"

#define FIRST_PAGE_END 4096

bool may_read(const void *pointer)
{
    return (uintptr_t)pointer >= FIRST_PAGE_END &&
           (uintptr_t)pointer <= UINTPTR_MAX - FIRST_PAGE_END;
}

bool vector_measure(const struct iovec *vector, size_t length, size_t *size)
{
    if (length > IOV_MAX || (length > 0 && !may_read(vector)))
        return false;
    *size = 0;
    for (size_t i = 0; i < length; i++) {
        if (vector[i].iov_len > SSIZE_MAX)
            return false;
        *size = min_u64((uint64_t)*size + vector[i].iov_len, SSIZE_MAX);
    }
    return true;
}

void vector_cut(struct vector_window *window, const struct iovec *vector, size_t length,
                size_t done, size_t *count)
{
    size_t described = 0;
    window->length = 0;
    for (size_t i = 0; i < length && described < *count && window->length < VECTOR_WINDOW; i++) {
        size_t skipped = min_u64(done, vector[i].iov_len);
        size_t size = min_u64(vector[i].iov_len - skipped, *count - described);
        done -= skipped;
        described += size;
        if (size > 0)
            window->entries[window->length++] =
                (struct iovec){(void *)((uintptr_t)vector[i].iov_base + skipped), size};
    }
    *count = described;
}

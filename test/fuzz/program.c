// Any file as a program, and any string as a pool reference or an LD_PRELOAD.
#include "core/exec/program.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/exec/preload.h"
#include "core/membership/pool_ref.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void inspect(const uint8_t *data, size_t size)
{
    char path[32];
    struct program program;
    int fd = memfd_create("program", 0);
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    // A script would lead it to whatever file the input names.
    if ((size == 0 || data[0] != '#') && write(fd, data, size) >= 0)
        program_inspect(&program, AT_FDCWD, path);
    close(fd);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    inspect(data, size);
    char *string = strndup((const char *)data, size);
    char buffer[4096];
    struct text text = text_in(buffer, sizeof buffer);
    struct pool_ref ref;
    if (pool_ref_parse(&ref, string)) {
        pool_ref_spell(&ref, &text);
        if (text.length + POOL_REF_NAME_SIZE > POOL_REF_SIZE || !pool_ref_parse(&ref, buffer))
            abort();
    }
    text = text_in(buffer, sizeof buffer);
    preload_remove_shims(string, &text);
    if (!text.truncated && preload_count_shims(buffer, NULL) != 0)
        abort();
    free(string);
    return 0;
}

#include "core/os/whole_file.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

char *whole_file_read(const char *path, size_t most, size_t *size, struct text *why)
{
    FILE *file = fopen(path, "re");
    char *data = file != NULL ? malloc(most + 1) : NULL; // only what is filled is ever touched
    *size = data != NULL ? fread(data, 1, most + 1, file) : 0;
    bool has_failed = data == NULL || ferror(file);
    if (has_failed) {
        text_add(why, strerror(errno));
    } else if (*size > most) {
        text_add(why, "it is too large; the most is ");
        text_add_size(why, most);
    }
    if (file != NULL)
        fclose(file);
    if (!has_failed && *size <= most)
        return data;
    free(data);
    return NULL;
}

// Lists a directory without opendir, which would allocate.
#ifndef CORE_OS_DIRECTORY_H
#define CORE_OS_DIRECTORY_H

// Visits each name that starts with `prefix`, less that.
void directory_each(const char *path, const char *prefix,
                    void (*visit)(const char *name, void *context), void *context);

#endif

// Where the shim is, and whether one is in this process.
#include <errno.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "cli/launcher/launcher.h"

#ifndef LIBDIR_FROM_BINDIR
#define LIBDIR_FROM_BINDIR "../lib"
#endif

#define SHED_VARIABLE "BWTHROTTLE__RESTARTED"

// Without /proc, the kernel still tells which path it was asked to execute.
void library_find_launcher(char path[PATH_MAX])
{
    ssize_t length = readlink("/proc/self/exe", path, PATH_MAX - 1);
    const char *executed = (const char *)getauxval(AT_EXECFN);
    // Started as `ld.so bwthrottle`, the process's executable is the loader, which has no base.
    if (length > 0 && getauxval(AT_BASE) != 0)
        path[length] = '\0';
    else if (executed == NULL || realpath(executed, path) == NULL)
        fail("cannot tell where this program is, and so where " SHIM_NAME " is");
}

static bool look_in(const char *directory, const char *relative, const char *name,
                    char path[PATH_MAX])
{
    char *guess;
    if (asprintf(&guess, "%s/%s%s", directory, relative, name) < 0)
        fail("out of memory");
    bool found = access(guess, R_OK) == 0;
    // Only the directory is resolved: the library may be a link to a file of another name.
    *strrchr(guess, '/') = '\0';
    found = found && realpath(guess, path) != NULL && strlen(path) + strlen(name) < PATH_MAX;
    free(guess);
    if (found)
        memcpy(path + strlen(path), name, strlen(name) + 1);
    return found;
}

// `name` starts with a slash. `directory` gets the launcher's own.
static bool find_library(const char *name, char directory[PATH_MAX], char path[PATH_MAX])
{
    library_find_launcher(directory);
    *strrchr(directory, '/') = '\0';
    return look_in(directory, ".", name, path) ||
           look_in(directory, LIBDIR_FROM_BINDIR, name, path);
}

void library_find(char path[PATH_MAX])
{
    char directory[PATH_MAX];
    if (!find_library("/" SHIM_NAME, directory, path))
        fail("cannot find " SHIM_NAME " in %s or in %s from there", quoted(directory),
             LIBDIR_FROM_BINDIR);
}

bool library_find_restart(char path[PATH_MAX])
{
    char directory[PATH_MAX];
    return find_library("/" RESTART_NAME, directory, path);
}

bool library_find_helper(const char *name, char self[PATH_MAX], char path[PATH_MAX])
{
    bool is_found = find_library(name, self, path);
    library_find_launcher(self);
    return is_found;
}

static int is_shim(struct dl_phdr_info *object, size_t size, void *context)
{
    (void)size;
    (void)context;
    return object->dlpi_name != NULL && strstr(object->dlpi_name, "/" SHIM_NAME) != NULL;
}

bool library_is_loaded(void)
{
    return dl_iterate_phdr(is_shim, NULL) != 0;
}

void library_shed(char **argv)
{
    char self[PATH_MAX];
    library_find_launcher(self);
    export_exemption();
    if (setenv(SHED_VARIABLE, "1", 1) == 0)
        execv(self, argv);
    fail("cannot restart %s: %s", quoted(self), strerror(errno));
}

bool library_was_shed(void)
{
    if (getenv(SHED_VARIABLE) == NULL)
        return false;
    unsetenv(SHED_VARIABLE);
    unsetenv(setting_table[SETTING_DISABLE].variable);
    return true;
}

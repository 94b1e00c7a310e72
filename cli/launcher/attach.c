#include "cli/launcher/attach.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

// The helper learns from its first argument where the launcher is.
void attach_run(struct job *job, char **argv)
{
    char self[PATH_MAX];
    char helper[PATH_MAX];
    (void)job;
    if (!library_find_helper("/" ATTACH_HELPER, self, helper))
        fail("--attach needs " ATTACH_HELPER ", which is not installed; it is built only where "
             "libbpf and clang are (on Debian: libbpf-dev, clang)");
    argv[0] = self;
    execv(helper, argv);
    fail("cannot run %s: %s", plain(helper), strerror(errno));
}

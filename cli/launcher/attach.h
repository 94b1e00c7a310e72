// --attach. The launcher's attach_run starts the helper in its place. The helper is the same
// program, linked with the attach_run of cli/attach.
#ifndef CLI_LAUNCHER_ATTACH_H
#define CLI_LAUNCHER_ATTACH_H

#include "cli/launcher/launcher.h"

#define ATTACH_HELPER "bwthrottle-attach"

// Right after the options are parsed, since a profile may be a pipe.
_Noreturn void attach_run(struct job *job, char **argv);

#endif

#include "cli/relay/job/proxies.h"

#include <stdio.h>
#include <stdlib.h>

#include "cli/sys/process.h"
#include "core/os/way_out.h"

void proxies_learn_from(pid_t process)
{
    char path[PROCESS_PATH_SIZE];
    char *entry = NULL;
    size_t room = 0;
    FILE *entries = fopen(process_path(path, process, "environ"), "re");
    while (entries && getdelim(&entry, &room, '\0', entries) > 0)
        way_out_note_variable(entry);
    free(entry);
    if (entries)
        fclose(entries);
}

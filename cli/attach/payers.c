#include "cli/attach/payers.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "cli/attach/identity.h"
#include "cli/sys/process.h"

#define OWN_PROGRAMS "bwthrottle"

static const struct hooks *hooks;
static const struct shared_pool *pool;

void payers_open(const struct hooks *given_hooks, const struct shared_pool *named)
{
    hooks = given_hooks;
    pool = named;
}

static bool is_listed_member(pid_t pid)
{
    static struct shared_member members[SHARED_SLOTS];
    for (size_t i = shared_members(pool, members); i-- > 0;)
        if (members[i].pid == pid)
            return true;
    return false;
}

// A relay makes the sockets of its job, and lists the job's processes in place of itself.
static bool is_relay_of_pool(pid_t pid)
{
    char line[PATH_MAX];
    char inode[32];
    bool is_found = false;
    process_name(pid, line, sizeof line);
    if (strncmp(line, OWN_PROGRAMS, strlen(OWN_PROGRAMS)) != 0 && strcmp(line, "trickle") != 0)
        return false;
    identity_raise();
    FILE *maps = fdopen(process_open(pid, "maps", O_RDONLY), "r");
    identity_lower();
    if (maps == NULL)
        return false;
    snprintf(inode, sizeof inode, " %ju ", (uintmax_t)pool->inode);
    while (!is_found && fgets(line, sizeof line, maps) != NULL)
        is_found = strstr(line, " rw-s ") != NULL && strstr(line, inode) != NULL;
    fclose(maps);
    return is_found;
}

// A process that has ended keeps its last answer: its sockets may still be sending what it paid
// for.
bool payers_check(pid_t pid)
{
    char state = process_state(pid);
    if (pool == NULL || state == '\0' || state == 'Z')
        return false;
    bool pays = is_listed_member(pid) || is_relay_of_pool(pid);
    hooks_answer(hooks->payers, &pid, pays);
    return pays;
}

#include "core/exec/local_tool.h"

#include <string.h>

#include "core/base/file_name.h"

// ssh-agent [-cDdks] [-a VALUE] [-E VALUE] [-O VALUE] [-P VALUE] [-t VALUE] [COMMAND...]
static bool agent_has_command(char *const *argv)
{
    for (size_t i = 1; argv != NULL && argv[0] != NULL && argv[i] != NULL; i++) {
        if (argv[i][0] != '-')
            return true;
        const char *valued = strpbrk(argv[i], "aEOPt");
        i += valued != NULL && valued[1] == '\0' && argv[i + 1] != NULL;
    }
    return false;
}

// By --command, --session-command, or a -c that is not part of another letter's value.
static bool su_has_command(char *const *argv)
{
    for (size_t i = 1; argv != NULL && argv[0] != NULL && argv[i] != NULL; i++) {
        const char *word = argv[i];
        if (word[0] == '-' && (word[1] == '-' ? strstr(word, "command") != NULL
                                              : word[strcspn(word, "cgGsw")] == 'c'))
            return true;
    }
    return false;
}

bool is_local_tool(const char *path, char *const *argv)
{
    static const char names[] = " chage chfn chsh crontab dotlockfile expiry fusermount fusermount3"
                                " gpasswd locate newgidmap newuidmap passwd plocate ssh-keysign"
                                " polkit-agent-helper-1 umount unix_chkpwd utempter wall write";
    const char *name = file_name(path);
    size_t length = strlen(name);
    for (const char *at = names; at != NULL; at = strchr(at + 1, ' '))
        if (strcspn(at + 1, " ") == length && memcmp(at + 1, name, length) == 0)
            return true;
    return (strcmp(name, "ssh-agent") == 0 && !agent_has_command(argv)) ||
           (strcmp(name, "su") == 0 && !su_has_command(argv));
}

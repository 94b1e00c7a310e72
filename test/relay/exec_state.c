// exec_state: prints some of what an exec keeps. exec_state COMMAND...: changes that, and runs it.
#include <linux/keyctl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/base/kernel_abi.h"

// SECBIT_EXEC_RESTRICT_FILE and its lock, which any user may set since Linux 6.14.
#define RESTRICTING_BITS 0x300

int main(int argc, char **argv)
{
    char score[16] = "";
    FILE *file = fopen("/proc/self/oom_score_adj", argc > 1 ? "w" : "r");
    if (argc == 1) {
        printf("user %u code %d bits %d personality %d pages %d score %s", geteuid(),
               prctl(PR_GET_MDWE, 0, 0, 0, 0), prctl(PR_GET_SECUREBITS), personality(0xffffffff),
               prctl(PR_GET_THP_DISABLE, 0, 0, 0, 0), fgets(score, sizeof score, file));
        return 0;
    }
    fputs("500", file);
    fclose(file);
    prctl(PR_SET_MDWE, 1, 0, 0, 0);
    prctl(PR_SET_SECUREBITS, RESTRICTING_BITS);
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    personality(UNAME26);
    if (getenv("NEW_KEYRING") && syscall(SYS_keyctl, KEYCTL_JOIN_SESSION_KEYRING, NULL) < 0)
        return 1;
    return execv(argv[1], argv + 1);
}

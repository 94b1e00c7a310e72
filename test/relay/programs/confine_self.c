// confine_self WAY COMMAND...: confines itself, and then runs the command in a child.
// Status 77 says that the kernel lacks that way.
#include <err.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define LANDLOCK_CREATE_RULESET 444
#define LANDLOCK_RESTRICT_SELF 446
#define LANDLOCK_MAKE_FIFO (1 << 10)

// The filter and Landlock need no_new_privs, which is there already under the relay.
static bool confine(const char *way)
{
    struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    if (strcmp(way, "no_new_privs") == 0)
        return prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1 ||
               prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0;
    if (strcmp(way, "filter") == 0)
        return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){1, &allow}) == 0;
    if (strcmp(way, "namespace") == 0)
        return unshare(CLONE_NEWUSER) == 0;
    if (strcmp(way, "landlock") != 0)
        return strcmp(way, "none") == 0;
    long rules = syscall(LANDLOCK_CREATE_RULESET, &(uint64_t){LANDLOCK_MAKE_FIFO}, 8, 0);
    return rules >= 0 && syscall(LANDLOCK_RESTRICT_SELF, rules, 0) == 0;
}

int main(int argc, char **argv)
{
    pid_t child;
    int status;
    if (argc < 3 || !confine(argv[1]))
        err(77, "confine_self");
    if (posix_spawn(&child, argv[2], NULL, NULL, argv + 2, environ) != 0 || wait(&status) < 0)
        errx(1, "cannot run %s", argv[2]);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

// starter [-c] CALL PROGRAM ARGUMENT: starts the program through the libc call of that name, and
// ends with its status. With -c it first clears its environment and closes its other descriptors.
#include <err.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "test/support/newer_calls.h"

static const char *call;

static bool is(const char *name)
{
    return strcmp(call, name) == 0;
}

static int await_child(void)
{
    int status;
    return wait(&status) > 0 ? WEXITSTATUS(status) : EXIT_FAILURE;
}

static void execute(char **argv, char **envp)
{
    if (is("execve"))
        execve(argv[0], argv, envp);
    else if (is("execv"))
        execv(argv[0], argv);
    else if (is("execvp"))
        execvp(argv[0], argv);
    else if (is("execvpe"))
        execvpe(argv[0], argv, envp);
    else if (is("execl"))
        execl(argv[0], argv[0], argv[1], NULL);
    else if (is("execlp"))
        execlp(argv[0], argv[0], argv[1], NULL);
    else if (is("execle"))
        execle(argv[0], argv[0], argv[1], NULL, envp);
    else if (is("fexecve"))
        fexecve(open(argv[0], O_RDONLY), argv, envp);
    else if (is("syscall"))
        syscall(SYS_execve, argv[0], argv, envp);
    else if (is("execveat"))
        execveat(open("/", O_PATH), argv[0] + 1, argv, envp, 0);
}

static int run_shell(char **argv)
{
    char command[4096];
    snprintf(command, sizeof command, "'%s' '%s'", argv[0], argv[1]);
    if (is("system"))
        return WEXITSTATUS(system(command)); // NOLINT(cert-env33-c)
    FILE *stream = popen(command, "w");      // NOLINT(cert-env33-c)
    return stream != NULL ? WEXITSTATUS(pclose(stream)) : EXIT_FAILURE;
}

static int run_vforked(char **argv, char **envp)
{
    if (vfork() == 0) { // NOLINT(clang-analyzer-security.insecureAPI.vfork)
        execve(argv[0], argv, envp);
        _exit(127);
    }
    return await_child();
}

int main(int argc, char **argv)
{
    if (argc == 5 && strcmp(argv[1], "-c") == 0) {
        clearenv();
        closefrom(3);
        argv++;
    } else if (argc != 4) {
        errx(2, "usage: starter [-c] CALL PROGRAM ARGUMENT");
    }
    call = argv[1];
    argv += 2;
    char **envp = environ != NULL ? environ : (char *[]){NULL};
    if (is("system") || is("popen"))
        return run_shell(argv);
    if (is("vfork"))
        return run_vforked(argv, envp);
    if (is("posix_spawn") || is("posix_spawnp")) {
        pid_t child;
        int error = (is("posix_spawn") ? posix_spawn : posix_spawnp)(&child, argv[0], NULL, NULL,
                                                                     argv, envp);
        return error == 0 ? await_child() : 127;
    }
    execute(argv, envp);
    err(127, "%s", call);
}

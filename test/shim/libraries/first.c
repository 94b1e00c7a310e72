// A library that gets its work done before the shim's constructor, as FIRST_DOES says.
#include <err.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static void forbid_sigaction(void)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_rt_sigaction, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, code}) != 0)
        err(1, "seccomp");
}

static void print_to_a_socket(int listener)
{
    static const char bytes[40000];
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {0}};
    struct sockaddr *any = (struct sockaddr *)&address;
    if (bind(listener, any, sizeof address) != 0 || listen(listener, 1) != 0 ||
        getsockname(listener, any, &(socklen_t){sizeof address}) != 0 ||
        connect(socket(AF_INET, SOCK_STREAM, 0), any, sizeof address) != 0 || close(1) != 0 ||
        accept(listener, NULL, NULL) != 1 || fwrite(bytes, sizeof bytes, 1, stdout) != 1 ||
        fflush(stdout) != 0)
        err(1, "printing to a socket");
}

__attribute__((constructor)) static void on_load(void)
{
    const char *job = getenv("FIRST_DOES");
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    if (job != NULL && strcmp(job, "sandbox") == 0)
        forbid_sigaction();
    else
        print_to_a_socket(listener);
}

// Runs a command on less than the kernel offers.
//
//   withhold features COMMAND...   what came after Linux 5.14 fails, as it does there
//   withhold epoll COMMAND...      epoll_pwait2 is missing, as before Linux 5.11
//   withhold container COMMAND...  what Docker's default profile refuses fails with EPERM
//   withhold CALL,... COMMAND...   seccomp, pidfd_getfd or ptrace kills, as under systemd's filters
#include <err.h>
#include <errno.h>
#include <linux/filter.h>
#include <stddef.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "core/base/kernel_abi.h"

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, action)
#define UNLESS(test, value, skip) BPF_JUMP(BPF_JMP | (test) | BPF_K, value, 0, skip)

#define REFUSE(number, argument, test, value, error)                                               \
    LOAD(nr), UNLESS(BPF_JEQ, number, 3), LOAD(args[argument]), UNLESS(test, value, 1),            \
        RETURN(SECCOMP_RET_ERRNO | (error))

static struct sock_filter features[] = {
    REFUSE(SYS_seccomp, 1, BPF_JGE, SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV, EINVAL),
    REFUSE(SYS_pidfd_open, 1, BPF_JSET, PIDFD_THREAD, EINVAL),
    REFUSE(SYS_ioctl, 1, BPF_JEQ, SECCOMP_IOCTL_NOTIF_SET_FLAGS, EINVAL),
    REFUSE(SYS_getsockopt, 2, BPF_JEQ, IP_LOCAL_PORT_RANGE, ENOPROTOOPT),
    REFUSE(SYS_getsockopt, 2, BPF_JEQ, SO_BUF_LOCK, ENOPROTOOPT),
    REFUSE(SYS_setsockopt, 2, BPF_JEQ, SO_BUF_LOCK, ENOPROTOOPT),
    RETURN(SECCOMP_RET_ALLOW),
};

#define FAIL(number, error)                                                                        \
    LOAD(nr), UNLESS(BPF_JEQ, number, 1), RETURN(SECCOMP_RET_ERRNO | (error))

static struct sock_filter container[] = {
    FAIL(SYS_pidfd_getfd, EPERM),    FAIL(SYS_kcmp, EPERM),  FAIL(SYS_unshare, EPERM),
    FAIL(SYS_setns, EPERM),          FAIL(SYS_bpf, EPERM),   FAIL(SYS_keyctl, EPERM),
    FAIL(SYS_io_uring_setup, EPERM), FAIL(SYS_mount, EPERM), FAIL(SYS_clone3, ENOSYS),
    RETURN(SECCOMP_RET_ALLOW),
};

static struct sock_filter epoll[] = {FAIL(SYS_epoll_pwait2, ENOSYS), RETURN(SECCOMP_RET_ALLOW)};

#define PROGRAM(code) ((struct sock_fprog){sizeof(code) / sizeof *(code), code})
#define KILL_IF_NAMED(call)                                                                        \
    UNLESS(BPF_JEQ, SYS_##call, 1),                                                                \
        RETURN(strstr(argv[1], #call) ? SECCOMP_RET_KILL_PROCESS : SECCOMP_RET_ALLOW)

int main(int argc, char **argv)
{
    if (argc < 3)
        errx(2, "usage: withhold features|epoll|container|CALL,... COMMAND...");
    struct sock_filter kills[] = {LOAD(nr), KILL_IF_NAMED(seccomp), KILL_IF_NAMED(pidfd_getfd),
                                  KILL_IF_NAMED(ptrace), RETURN(SECCOMP_RET_ALLOW)};
    struct sock_fprog program = strcmp(argv[1], "features") == 0    ? PROGRAM(features)
                                : strcmp(argv[1], "epoll") == 0     ? PROGRAM(epoll)
                                : strcmp(argv[1], "container") == 0 ? PROGRAM(container)
                                                                    : PROGRAM(kills);
    // A container's manager needs no no_new_privs for it, and neither does root.
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0 &&
        (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
         prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0))
        err(2, "cannot install the filter");
    execvp(argv[2], argv + 2);
    err(127, "%s", argv[2]);
}

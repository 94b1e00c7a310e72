// Ends with 0 if this machine has what the relay needs, and otherwise prints what it lacks. It asks
// the kernel itself, so that a fault in the relay cannot skip the relay's tests.
#include <err.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/base/kernel_abi.h"

int main(void)
{
    struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    long listener = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER,
                            &(struct sock_fprog){1, &allow});
    if (listener < 0)
        err(1, "no seccomp notification");
    struct seccomp_notif_addfd gift = {.flags = SECCOMP_ADDFD_FLAG_SEND, .srcfd = listener};
    if (ioctl((int)listener, SECCOMP_IOCTL_NOTIF_ADDFD, &gift) != 0 && errno != ENOENT)
        err(1, "no seccomp notification as of Linux 5.14");

    pid_t child = fork();
    if (child < 0)
        err(2, "fork");
    if (child == 0)
        _exit(pause());
    long copy = syscall(SYS_pidfd_getfd, syscall(SYS_pidfd_open, child, 0), listener, 0);
    int may_trace = copy < 0 && ptrace(PTRACE_SEIZE, child, 0, 0) == 0;
    kill(child, SIGKILL);
    if (copy < 0 && !may_trace)
        err(1, "neither pidfd_getfd nor ptrace");
}

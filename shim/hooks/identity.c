// Calls that change who the process is, or what it may do. Namespace calls refuse a process with
// threads, and libc aborts if a set-id call succeeds in one thread and fails in another.
#include "shim/hooks/syscall.h"
#include "shim/process/confine.h"
#include "shim/state/pools.h"
#include "shim/state/thread.h"
#include "shim/sys/real.h"

static int resume(int result)
{
    thread_resume();
    return result;
}

#define WITHOUT_THREAD(call) (thread_step_aside(), resume(call))

HOOK int unshare(int flags)
{
    return WITHOUT_THREAD(REAL(unshare)(flags));
}

HOOK int setns(int fd, int type)
{
    return WITHOUT_THREAD(REAL(setns)(fd, type));
}

HOOK int setuid(uid_t user)
{
    pools_before_becoming(user);
    return WITHOUT_THREAD(REAL(setuid)(user));
}

HOOK int setgid(gid_t group)
{
    return WITHOUT_THREAD(REAL(setgid)(group));
}

HOOK int seteuid(uid_t user)
{
    pools_before_becoming(user);
    return WITHOUT_THREAD(REAL(seteuid)(user));
}

HOOK int setegid(gid_t group)
{
    return WITHOUT_THREAD(REAL(setegid)(group));
}

HOOK int setreuid(uid_t real, uid_t effective)
{
    pools_before_becoming(effective);
    return WITHOUT_THREAD(REAL(setreuid)(real, effective));
}

HOOK int setregid(gid_t real, gid_t effective)
{
    return WITHOUT_THREAD(REAL(setregid)(real, effective));
}

HOOK int setresuid(uid_t real, uid_t effective, uid_t saved)
{
    pools_before_becoming(effective);
    return WITHOUT_THREAD(REAL(setresuid)(real, effective, saved));
}

HOOK int setresgid(gid_t real, gid_t effective, gid_t saved)
{
    return WITHOUT_THREAD(REAL(setresgid)(real, effective, saved));
}

HOOK int setgroups(size_t count, const gid_t *groups)
{
    return WITHOUT_THREAD(REAL(setgroups)(count, groups));
}

HOOK int initgroups(const char *user, gid_t group)
{
    return WITHOUT_THREAD(REAL(initgroups)(user, group));
}

// Capabilities are per thread: one that stayed would keep what the program means to drop.
HOOK int capset(void *header, const void *data)
{
    return (int)identity_call(SYS_capset,
                              (const long[SYSCALL_ARGUMENTS]){(long)header, (long)data});
}

long identity_call(long number, const long arguments[SYSCALL_ARGUMENTS])
{
    if (number == SYS_prctl && (int)arguments[0] == PR_SET_SECCOMP)
        return confine_install(number, arguments, (int)arguments[1] == SECCOMP_MODE_STRICT,
                               (const void *)arguments[2]);
    if (number == SYS_seccomp && (unsigned)arguments[0] <= SECCOMP_SET_MODE_FILTER) {
        // Strict mode with flags is how libseccomp asks whether the call exists.
        bool strict = (int)arguments[0] == SECCOMP_SET_MODE_STRICT && (int)arguments[1] == 0;
        return confine_install(number, arguments, strict, (const void *)arguments[2]);
    }
    thread_step_aside();
    long result = kernel_call_unchecked(number, arguments);
    thread_resume();
    return with_errno(result);
}

static int control(int (*real)(int, ...), int option, va_list list)
{
    long arguments[SYSCALL_ARGUMENTS] = {option};
    for (int i = 1; i < 5; i++)
        arguments[i] = va_arg(list, long);
    if (option == PR_SET_SECCOMP)
        return (int)identity_call(SYS_prctl, arguments);
    return real(option, arguments[1], arguments[2], arguments[3], arguments[4]);
}

HOOK int prctl(int option, ...)
{
    va_list list;
    va_start(list, option);
    int result = control(REAL(prctl), option, list);
    va_end(list);
    return result;
}

#if HAVE_TIME64
HOOK int __prctl_time64(int option, ...)
{
    va_list list;
    va_start(list, option);
    int result = control(REAL(__prctl_time64), option, list);
    va_end(list);
    return result;
}
#endif

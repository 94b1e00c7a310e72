#include "cli/sys/credentials.h"

#include <errno.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cli/sys/process.h"
#include "cli/sys/sockets.h"

// libc's would change every thread.
#ifdef SYS_setresuid32
#define SYS_SET_USER SYS_setresuid32
#define SYS_SET_GROUP SYS_setresgid32
#else
#define SYS_SET_USER SYS_setresuid
#define SYS_SET_GROUP SYS_setresgid
#endif

static _Thread_local bool has_other_ids;

static bool find_owner(pid_t thread, struct stat *owner)
{
    char path[PROCESS_PATH_SIZE];
    return geteuid() == 0 && stat(process_path(path, thread, ""), owner) == 0;
}

// The capabilities over files come back only by the first call.
static void take_ids(uid_t user, gid_t group)
{
    setfsuid(0);
    syscall(SYS_SET_GROUP, group, -1, -1);
    syscall(SYS_SET_USER, user, -1, -1);
    setfsgid(group);
    setfsuid(user);
}

bool credentials_begin(pid_t thread)
{
    struct stat owner;
    int saved = errno;
    bool is_other = !has_other_ids && getuid() == 0 && find_owner(thread, &owner) &&
                    (owner.st_uid != 0 || owner.st_gid != getegid());
    if (is_other)
        take_ids(owner.st_uid, owner.st_gid);
    has_other_ids |= is_other;
    errno = saved;
    return is_other;
}

bool credentials_begin_to_inspect(pid_t thread)
{
    static _Atomic int is_needed = -1;
    if (is_needed < 0)
        is_needed = geteuid() == 0 && !process_has_capability(CAP_SYS_PTRACE);
    return is_needed && credentials_begin(thread);
}

// Any change of ids makes a process undumpable, and a step could then not tell that it may look.
void credentials_end(bool has_begun)
{
    int saved = errno;
    if (has_begun) {
        take_ids(0, getegid());
        prctl(PR_SET_DUMPABLE, 1);
        has_other_ids = false;
    }
    errno = saved;
}

static int make_socket_for(const struct stat *owner, int family, int type, int protocol)
{
    if (owner->st_uid == 0)
        return socket(family, type | SOCK_CLOEXEC, protocol);
    setfsgid(owner->st_gid);
    setfsuid(owner->st_uid);
    int fd = socket(family, type | SOCK_CLOEXEC, protocol);
    int error = errno;
    setfsuid(0);
    setfsgid(getegid());
    errno = error;
    return fd;
}

int process_make_socket(pid_t thread, int family, int type, int protocol)
{
    struct stat owner = {0};
    find_owner(thread, &owner);
    return make_socket_for(&owner, family, type, protocol);
}

int process_make_socket_like(int model, int type)
{
    struct stat owner = {0};
    if (geteuid() == 0)
        fstat(model, &owner);
    return make_socket_for(&owner, socket_get(model, SOL_SOCKET, SO_DOMAIN), type, 0);
}

struct capabilities {
    struct __user_cap_data_struct word[_LINUX_CAPABILITY_U32S_3];
};

static struct capabilities own_capabilities;

static void transfer_capabilities(long number, pid_t thread, struct capabilities *capabilities)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, thread};
    int saved = errno;
    syscall(number, &header, capabilities->word);
    errno = saved;
}

bool process_has_capability(int capability)
{
    struct capabilities own = {0};
    transfer_capabilities(SYS_capget, 0, &own);
    return own.word[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability);
}

static bool is_privileged(void)
{
    return own_capabilities.word[0].effective || own_capabilities.word[1].effective;
}

void process_match_capabilities(pid_t thread)
{
    struct capabilities theirs = {0};
    transfer_capabilities(SYS_capget, 0, &own_capabilities);
    if (!is_privileged())
        return;
    if (process_shares(thread, "ns/user") == 1)
        transfer_capabilities(SYS_capget, thread, &theirs);
    struct capabilities common = own_capabilities;
    for (int i = 0; i < _LINUX_CAPABILITY_U32S_3; i++)
        common.word[i].effective &= theirs.word[i].effective;
    transfer_capabilities(SYS_capset, 0, &common);
}

void process_restore_capabilities(void)
{
    if (is_privileged())
        transfer_capabilities(SYS_capset, 0, &own_capabilities);
}

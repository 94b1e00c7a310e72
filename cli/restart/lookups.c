// The resolver takes an EINTR for a server that does not answer. So a lookup that fails in that way
// at once is made again, and signals wait meanwhile. They do not wait during the first try, since
// a handler may be there to end a slow one.
//
// The relay is told each answer, for the rules that name a host.
#include <netdb.h>
#include <string.h>
#include <sys/syscall.h>

#include "cli/restart/interruptions.h"
#include "cli/restart/next.h"
#include "cli/sys/clock.h"
#include "core/exec/name_note.h"
#include "core/policy/names.h"

// Under the least timeout that a resolver can be given.
#define AT_ONCE_NS (900 * NS_PER_MS)

// `got_no_answer` and `tell` may use `result`.
#define RETURN_ANSWER(call, got_no_answer, tell)                                                   \
    int64_t began_ns = clock_now_ns();                                                             \
    sigset_t mask;                                                                                 \
    __auto_type result = call;                                                                     \
    if ((got_no_answer) && clock_now_ns() - began_ns <= AT_ONCE_NS &&                              \
        interruptions_block(&mask)) {                                                              \
        result = call;                                                                             \
        sigprocmask(SIG_SETMASK, &mask, NULL);                                                     \
    }                                                                                              \
    (tell);                                                                                        \
    return result

static void tell_relay(const char *name, const uint8_t address[16])
{
    struct name_note note = {0};
    int saved_errno = errno;
    memcpy(note.address, address, sizeof note.address);
    memcpy(note.name, name, strnlen(name, sizeof note.name));
    const long arguments[SYSCALL_ARGUMENTS] = {NAME_NOTE_FD, (long)&note, sizeof note};
    while (next_syscall(SYS_bind, arguments) < 0 && errno == EINTR)
        continue;
    errno = saved_errno;
}

// glibc calls the name unknown if it could not even make its socket.
static bool is_no_answer(int code)
{
    return code == EAI_AGAIN || code == EAI_SYSTEM || (code == EAI_NONAME && h_errno == TRY_AGAIN);
}

static bool has_no_answer(const struct hostent *host, int code)
{
    return !host && code != HOST_NOT_FOUND && code != NO_DATA;
}

EXPORTED int getaddrinfo(const char *name, const char *service, const struct addrinfo *hints,
                         struct addrinfo **found)
{
    RETURN_ANSWER(NEXT(getaddrinfo)(name, service, hints, found), is_no_answer(result),
                  names_in_addrinfo(name, result == 0 ? *found : NULL, tell_relay));
}

EXPORTED int getnameinfo(const struct sockaddr *address, socklen_t size, char *host,
                         socklen_t host_size, char *service, socklen_t service_size, int flags)
{
    RETURN_ANSWER(NEXT(getnameinfo)(address, size, host, host_size, service, service_size, flags),
                  is_no_answer(result), (void)0);
}

EXPORTED struct hostent *gethostbyname(const char *name)
{
    RETURN_ANSWER(NEXT(gethostbyname)(name), has_no_answer(result, h_errno),
                  names_in_hostent(name, result, tell_relay));
}

EXPORTED struct hostent *gethostbyname2(const char *name, int family)
{
    RETURN_ANSWER(NEXT(gethostbyname2)(name, family), has_no_answer(result, h_errno),
                  names_in_hostent(name, result, tell_relay));
}

EXPORTED struct hostent *gethostbyaddr(const void *address, socklen_t size, int family)
{
    RETURN_ANSWER(NEXT(gethostbyaddr)(address, size, family), has_no_answer(result, h_errno),
                  (void)0);
}

EXPORTED int gethostbyname_r(const char *name, struct hostent *host, char *room, size_t room_size,
                             struct hostent **found, int *code)
{
    RETURN_ANSWER(NEXT(gethostbyname_r)(name, host, room, room_size, found, code),
                  result != ERANGE && has_no_answer(*found, *code),
                  names_in_hostent(name, result == 0 ? *found : NULL, tell_relay));
}

EXPORTED int gethostbyname2_r(const char *name, int family, struct hostent *host, char *room,
                              size_t room_size, struct hostent **found, int *code)
{
    RETURN_ANSWER(NEXT(gethostbyname2_r)(name, family, host, room, room_size, found, code),
                  result != ERANGE && has_no_answer(*found, *code),
                  names_in_hostent(name, result == 0 ? *found : NULL, tell_relay));
}

EXPORTED int gethostbyaddr_r(const void *address, socklen_t size, int family, struct hostent *host,
                             char *room, size_t room_size, struct hostent **found, int *code)
{
    RETURN_ANSWER(NEXT(gethostbyaddr_r)(address, size, family, host, room, room_size, found, code),
                  result != ERANGE && has_no_answer(*found, *code), (void)0);
}

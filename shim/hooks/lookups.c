// The answers to name lookups are noted, for the rules that name a host.
#include <errno.h>

#include "core/policy/names.h"
#include "shim/state/lock.h"
#include "shim/sys/real.h"

static void note(const char *name, const uint8_t address[16])
{
    int saved_errno = errno;
    process_lock();
    names_note(span_of(name), address, shim_platform.now_ns);
    process_unlock();
    errno = saved_errno;
}

HOOK int getaddrinfo(const char *name, const char *service, const struct addrinfo *hints,
                     struct addrinfo **found)
{
    int result = REAL(getaddrinfo)(name, service, hints, found);
    names_in_addrinfo(name, result == 0 ? *found : NULL, note);
    return result;
}

HOOK struct hostent *gethostbyname(const char *name)
{
    struct hostent *found = REAL(gethostbyname)(name);
    names_in_hostent(name, found, note);
    return found;
}

HOOK struct hostent *gethostbyname2(const char *name, int family)
{
    struct hostent *found = REAL(gethostbyname2)(name, family);
    names_in_hostent(name, found, note);
    return found;
}

HOOK int gethostbyname_r(const char *name, struct hostent *host, char *room, size_t room_size,
                         struct hostent **found, int *code)
{
    int result = REAL(gethostbyname_r)(name, host, room, room_size, found, code);
    names_in_hostent(name, result == 0 ? *found : NULL, note);
    return result;
}

HOOK int gethostbyname2_r(const char *name, int family, struct hostent *host, char *room,
                          size_t room_size, struct hostent **found, int *code)
{
    int result = REAL(gethostbyname2_r)(name, family, host, room, room_size, found, code);
    names_in_hostent(name, result == 0 ? *found : NULL, note);
    return result;
}

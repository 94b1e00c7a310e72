#include "cli/attach/identity.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/launcher/launcher.h"

static uid_t user;
static char *name;
static unsigned depth;

static const struct passwd *find_user(const char *origin, const char *value)
{
    unsigned number;
    const struct passwd *entry = span_to_unsigned(span_of(value), UINT32_MAX - 1, &number)
                                     ? getpwuid(number)
                                     : getpwnam(value);
    if (entry == NULL)
        fail("--attach: %s is %s, and there is no such user", origin, quoted(value));
    return entry;
}

static const struct passwd *find_caller(void)
{
    static const char *const variables[] = {"SUDO_UID", "PKEXEC_UID", "DOAS_USER"};
    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        const char *value = getenv(variables[i]);
        if (value != NULL)
            return find_user(variables[i], value);
    }
    return NULL;
}

void identity_become_caller(const char *chosen)
{
    const struct passwd *caller = chosen != NULL ? find_user("--user", chosen) : find_caller();
    if (caller == NULL || caller->pw_uid == 0)
        return;
    gid_t group = caller->pw_gid;
    user = caller->pw_uid;
    name = formatted("%s", caller->pw_name);
    if (setenv("HOME", caller->pw_dir, 1) != 0 || initgroups(name, group) != 0 ||
        setresgid(group, group, group) != 0 || setresuid(user, user, 0) != 0)
        fail("--attach: cannot become %s: %s", plain(name), strerror(errno));
}

uid_t identity_user(void)
{
    return user;
}

const char *identity_name(void)
{
    return name;
}

static void act_as(uid_t other)
{
    if (seteuid(other) != 0)
        fail("--attach: cannot act as user %u: %s", other, strerror(errno));
}

void identity_raise(void)
{
    if (depth++ == 0)
        act_as(0);
}

void identity_lower(void)
{
    if (--depth == 0)
        act_as(user);
}

// Another user's account, for root's commands.
#ifndef CLI_SYS_USER_IDENTITY_H
#define CLI_SYS_USER_IDENTITY_H

#include <grp.h>
#include <pwd.h>
#include <unistd.h>

#include "core/base/span.h"
#include "core/base/text.h"

struct user_identity {
    char name[256];
    uid_t user;
    gid_t group;
    bool is_known; // a number need not be in the user database, as in a container
};

#define NO_GROUP 65534

// By name or number.
static inline bool user_identity_find(const char *typed, struct user_identity *account)
{
    unsigned number = 0;
    const struct passwd *entry = getpwnam(typed);
    if (entry == NULL && !span_to_unsigned(span_of(typed), UINT32_MAX - 1, &number))
        return false;
    if (entry == NULL)
        entry = getpwuid(number);
    *account = (struct user_identity){.user = entry != NULL ? entry->pw_uid : number,
                                      .group = entry != NULL ? entry->pw_gid : NO_GROUP,
                                      .is_known = entry != NULL};
    struct text name = text_in(account->name, sizeof account->name);
    text_add(&name, entry != NULL ? entry->pw_name : typed);
    return true;
}

// Takes its groups and ids, for good or only as the effective ones. Sets errno.
static inline bool user_identity_take(const struct user_identity *account, bool is_for_good)
{
    uid_t user = is_for_good ? account->user : (uid_t)-1;
    gid_t group = is_for_good ? account->group : (gid_t)-1;
    return (account->is_known ? initgroups(account->name, account->group) : setgroups(0, NULL)) ==
               0 &&
           setresgid(group, account->group, group) == 0 &&
           setresuid(user, account->user, user) == 0;
}

#endif

// The helper reads settings, pools and caps as the user who called sudo, so their files can make it
// do nothing that they could not. It is root only while it sets hooks.
#ifndef CLI_ATTACH_IDENTITY_H
#define CLI_ATTACH_IDENTITY_H

#include <sys/types.h>

// As root. `chosen` is the value of --user, or NULL. It sets HOME too, and exits on failure.
void identity_become_caller(const char *chosen);

uid_t identity_user(void);

// NULL where that is root.
const char *identity_name(void);

// Pairs of these may nest.
void identity_raise(void);
void identity_lower(void);

#endif

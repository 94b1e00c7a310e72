// Where Redis is, and how to log in.
#ifndef CLI_FLEET_URL_H
#define CLI_FLEET_URL_H

#include "core/base/span.h"
#include "core/base/text.h"

#define URL_MAX 8192
#define URL_HOST_MAX 253
#define URL_PATH_MAX 107 // what a sockaddr_un holds
#define URL_SECRET_MAX 1024

// Any bytes, NUL included.
struct secret {
    size_t length;
    char bytes[URL_SECRET_MAX];
};

struct url {
    char host[URL_HOST_MAX + 1]; // "" for a Unix socket
    char path[URL_PATH_MAX + 1];
    unsigned port;
    unsigned database;
    struct secret user;
    struct secret password;
};

// Takes redis://[USER:PASSWORD@]HOST[:PORT][/DATABASE], unix://[USER:PASSWORD@]/PATH[?db=N], a
// bare HOST[:PORT] or a bare /PATH. A single word before the "@" is the password, as it is to
// redis-cli, unless the caller `has_password` from elsewhere: then it is the user.
//
// `why` never gets any part of `typed`, because a mistyped URL may have its password anywhere.
bool url_parse(struct span typed, bool has_password, struct url *url, struct text *why);

// The server alone, fit for a log.
void url_describe(const struct url *url, struct text *text);

// False if it is too long.
bool secret_set(struct secret *secret, struct span bytes);

#endif

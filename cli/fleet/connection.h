// A logged-in connection to Redis that runs one script. It is made when needed, and dropped after
// any failure, so a late answer is never taken for the next one.
#ifndef CLI_FLEET_CONNECTION_H
#define CLI_FLEET_CONNECTION_H

#include <hiredis/hiredis.h>

#include "cli/fleet/url.h"

#define SCRIPT_ARGUMENTS_MAX 16
#define SCRIPT_DIGEST_LENGTH 40

// Set `url` and `script`, and zero the rest.
struct connection {
    const struct url *url;
    const char *script;
    redisContext *context;
    char digest[SCRIPT_DIGEST_LENGTH + 1];
    bool refused; // the latest failure is of a kind that waiting does not mend
};

// `arguments` starts with the number of keys. Returns NULL on failure, with the reason in `why`.
// The caller frees the reply.
redisReply *connection_run(struct connection *connection, const char *const *arguments,
                           size_t count, struct text *why);

void connection_close(struct connection *connection);

#endif

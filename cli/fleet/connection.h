// A logged-in connection to Redis that runs one script. It is made when needed, and dropped after
// any failure, so a late answer is never taken for the next one.
#ifndef CLI_FLEET_CONNECTION_H
#define CLI_FLEET_CONNECTION_H

#include <hiredis/hiredis.h>

#include "cli/fleet/url.h"

#define SCRIPT_DIGEST_LENGTH 40

// Set `url` and `script`, and zero the rest.
struct connection {
    const struct url *url;
    const char *script;
    redisContext *context;
    char digest[SCRIPT_DIGEST_LENGTH + 1];
    bool refused; // the latest failure is of a kind that waiting does not mend
};

// `format` is an EVALSHA for redisCommand, with `digest` among its arguments: that is filled in
// first. Returns NULL on failure, with the reason in `why`. The caller frees the reply.
__attribute__((format(printf, 3, 4))) redisReply *
connection_run(struct connection *connection, struct text *why, const char *format, ...);

void connection_close(struct connection *connection);

#endif

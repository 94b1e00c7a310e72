#include "cli/fleet/connection.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "cli/fleet/protocol.h"
#include "core/base/base.h"

// Errors of a server that is starting, busy, full or failing over.
static const char *const passing_errors[] = {
    "LOADING",  "BUSY", "TRYAGAIN", "MASTERDOWN", "CLUSTERDOWN",
    "READONLY", "OOM",  "MISCONF",  "NOREPLICAS", "ERR max number of clients",
};

void connection_close(struct connection *connection)
{
    if (connection->context != NULL)
        redisFree(connection->context);
    connection->context = NULL;
}

static bool is_error(const redisReply *reply, const char *code)
{
    return reply->type == REDIS_REPLY_ERROR && strncmp(reply->str, code, strlen(code)) == 0;
}

static bool will_pass(const redisReply *reply)
{
    for (size_t i = 0; i < COUNT_OF(passing_errors); i++) {
        if (is_error(reply, passing_errors[i]))
            return true;
    }
    return false;
}

static void explain_silence(struct connection *connection, struct text *why)
{
    const redisContext *context = connection->context;
    bool timed_out = context->err == REDIS_ERR_IO && (errno == EAGAIN || errno == ETIMEDOUT);
    connection->refused = context->err == REDIS_ERR_PROTOCOL;
    if (connection->refused)
        text_add(why, "the server does not speak the Redis protocol");
    else
        text_add(why, timed_out ? "no answer within 1 s" : context->errstr);
}

static void add_server_words(struct text *why, const redisReply *reply)
{
    for (size_t i = 0; i < reply->len; i++)
        text_add_char(why, reply->str[i] >= ' ' && reply->str[i] <= '~' ? reply->str[i] : '?');
}

// The server's own words are left out after a login, since some of its errors repeat the command.
static void explain_error(const redisReply *reply, bool is_login, struct text *why)
{
    if (is_error(reply, "NOAUTH"))
        text_add(why, "the login was refused: it needs a password; use --password-file or "
                      "REDISCLI_AUTH");
    else if (!is_login || will_pass(reply))
        add_server_words(why, reply);
    else if (strstr(reply->str, "without any password") || strstr(reply->str, "no password is set"))
        text_add(why, "the login was refused: a password was given, but the server has none");
    else
        text_add(why, "the login was refused: wrong user or password");
}

// Passes a good reply through.
static redisReply *checked(struct connection *connection, redisReply *reply, bool is_login,
                           struct text *why)
{
    if (reply == NULL) {
        explain_silence(connection, why);
    } else if (reply->type == REDIS_REPLY_ERROR) {
        connection->refused = !will_pass(reply);
        explain_error(reply, is_login, why);
        freeReplyObject(reply);
    } else {
        return reply;
    }
    connection_close(connection);
    return NULL;
}

static bool succeeded(redisReply *reply)
{
    if (reply == NULL)
        return false;
    freeReplyObject(reply);
    return true;
}

static bool dial(struct connection *connection, struct text *why)
{
    const struct url *url = connection->url;
    const struct timeval timeout = {FLEET_TIMEOUT_NS / NS_PER_S,
                                    FLEET_TIMEOUT_NS % NS_PER_S / 1000};
    connection->context = url->host[0] ? redisConnectWithTimeout(url->host, (int)url->port, timeout)
                                       : redisConnectUnixWithTimeout(url->path, timeout);
    if (connection->context == NULL)
        return text_refuse(why, "out of memory");
    if (connection->context->err == 0 && redisSetTimeout(connection->context, timeout) == REDIS_OK)
        return true;
    return succeeded(checked(connection, NULL, false, why));
}

static bool log_in(struct connection *connection, struct text *why)
{
    const struct secret *user = &connection->url->user;
    const struct secret *password = &connection->url->password;
    redisReply *reply;
    if (user->length > 0)
        reply = redisCommand(connection->context, "AUTH %b %b", user->bytes, user->length,
                             password->bytes, password->length);
    else if (password->length > 0)
        reply = redisCommand(connection->context, "AUTH %b", password->bytes, password->length);
    else
        return true;
    return succeeded(checked(connection, reply, true, why));
}

static bool select_database(struct connection *connection, struct text *why)
{
    if (connection->url->database == 0)
        return true;
    redisReply *reply = redisCommand(connection->context, "SELECT %u", connection->url->database);
    return succeeded(checked(connection, reply, false, why));
}

static bool load_script(struct connection *connection, struct text *why)
{
    redisReply *reply = redisCommand(connection->context, "SCRIPT LOAD %s", connection->script);
    reply = checked(connection, reply, false, why);
    if (reply != NULL && reply->type == REDIS_REPLY_STRING)
        snprintf(connection->digest, sizeof connection->digest, "%s", reply->str);
    return succeeded(reply);
}

redisReply *connection_run(struct connection *connection, struct text *why, const char *format, ...)
{
    va_list arguments;
    connection->refused = false;
    if (connection->context == NULL &&
        !(dial(connection, why) && log_in(connection, why) && select_database(connection, why)))
        return NULL;
    if (connection->digest[0] == '\0' && !load_script(connection, why))
        return NULL;
    va_start(arguments, format);
    redisReply *reply = redisvCommand(connection->context, format, arguments);
    va_end(arguments);
    if (reply != NULL && is_error(reply, "NOSCRIPT")) {
        freeReplyObject(reply);
        if (!load_script(connection, why))
            return NULL;
        va_start(arguments, format);
        reply = redisvCommand(connection->context, format, arguments);
        va_end(arguments);
    }
    return checked(connection, reply, false, why);
}

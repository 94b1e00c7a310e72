#include "cli/fleet/url.h"

#include <arpa/inet.h>
#include <limits.h>
#include <string.h>

#include "core/base/base.h"

#define DEFAULT_PORT 6379
#define TRY_URL "; try redis://HOST:6379/0 or unix:///run/redis/redis.sock"

static const char *const tcp_schemes[] = {"redis://", "valkey://", "tcp://"};
static const char *const unix_schemes[] = {"unix://", "redis+unix://", "valkey+unix://", "unix:"};
static const char *const tls_schemes[] = {"rediss://", "valkeys://"};

bool secret_set(struct secret *secret, struct span bytes)
{
    if (bytes.length > sizeof secret->bytes)
        return false;
    memcpy(secret->bytes, bytes.data, bytes.length);
    secret->length = bytes.length;
    return true;
}

static int hex_value(char digit)
{
    if (ascii_is_digit(digit))
        return digit - '0';
    digit = ascii_lower(digit);
    return digit >= 'a' && digit <= 'f' ? digit - 'a' + 10 : -1;
}

static bool decode(struct span typed, struct secret *decoded, struct text *why)
{
    decoded->length = 0;
    for (size_t at = 0; at < typed.length; at++) {
        char byte = typed.data[at];
        if (byte == '%') {
            int high = at + 2 < typed.length ? hex_value(typed.data[at + 1]) : -1;
            int low = high >= 0 ? hex_value(typed.data[at + 2]) : -1;
            if (low < 0)
                return text_refuse(why, "a \"%\" needs two hex digits; write %25 for the sign");
            byte = (char)(high * 16 + low);
            at += 2;
        }
        if (decoded->length == sizeof decoded->bytes)
            return text_refuse(why, "a user, password or path is longer than 1024 bytes");
        decoded->bytes[decoded->length++] = byte;
    }
    return true;
}

static bool take_any_prefix(struct span *span, const char *const *words, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (span_take_prefix(span, words[i]))
            return true;
    }
    return false;
}

// Splits at the last "@", so that one in a password needs no escape.
static bool take_login(struct span *rest, bool has_password, struct url *url, struct text *why)
{
    const char *at = memrchr(rest->data, '@', rest->length);
    if (at == NULL)
        return true;
    struct span login = span_head(*rest, (size_t)(at - rest->data));
    *rest = span_after(*rest, login.length + 1);
    if (span_count(login, '?') > 0)
        return text_refuse(why, "write %3F for a \"?\" in a password, and %40 for an \"@\"");
    struct span user;
    struct span password;
    if (!span_split(login, ":", &user, &password))
        return decode(login, has_password ? &url->user : &url->password, why);
    return decode(user, &url->user, why) && decode(password, &url->password, why);
}

static bool parse_database(struct span typed, struct url *url, struct text *why)
{
    return span_to_unsigned(typed, INT_MAX, &url->database) ||
           text_refuse(why, "the database is not a number" TRY_URL);
}

static bool parse_option(struct span option, struct url *url, struct text *why)
{
    struct span name;
    struct span value;
    span_split(option, "=", &name, &value);
    if (span_is(name, "db"))
        return parse_database(value, url, why);
    if (span_is(name, "user") || span_is(name, "username"))
        return decode(value, &url->user, why);
    if (span_is(name, "password"))
        return decode(value, &url->password, why);
    return text_refuse(why, "only db, user and password may follow the \"?\"");
}

static bool parse_path(struct span typed, struct url *url, struct text *why)
{
    struct secret path;
    if (!decode(typed, &path, why))
        return false;
    if (path.length < 2 || path.bytes[0] != '/' || memchr(path.bytes, '\0', path.length))
        return text_refuse(why, "a socket needs an absolute path" TRY_URL);
    if (path.length > URL_PATH_MAX)
        return text_refuse(why, "a socket's path has at most 107 bytes");
    memcpy(url->path, path.bytes, path.length);
    return true;
}

static bool is_host_name(struct span name)
{
    for (size_t i = 0; i < name.length; i++) {
        char byte = name.data[i];
        if (!ascii_is_letter(byte) && !ascii_is_digit(byte) && byte != '.' && byte != '-' &&
            byte != '_')
            return false;
    }
    return true;
}

static bool parse_host(struct span host, bool is_ipv6, struct url *url, struct text *why)
{
    if (host.length == 0)
        return text_refuse(why, "the host is missing" TRY_URL);
    if (host.length > URL_HOST_MAX)
        return text_refuse(why, "a host's name has at most 253 characters");
    memcpy(url->host, host.data, host.length);
    struct in6_addr address;
    if (is_ipv6 ? inet_pton(AF_INET6, url->host, &address) == 1 : is_host_name(host))
        return true;
    return text_refuse(why, "the host is neither a name nor an address" TRY_URL);
}

static bool parse_server(struct span typed, struct url *url, struct text *why)
{
    struct span server;
    struct span database;
    struct span host;
    struct span port;
    span_split(typed, "/", &server, &database);
    span_take_suffix(&database, "/");
    bool is_ipv6 = span_take_prefix(&server, "[");
    if (is_ipv6) {
        if (!span_split(server, "]", &host, &port) ||
            (port.length && !span_take_prefix(&port, ":")))
            return text_refuse(why, "an IPv6 address is written [::1] or [::1]:6379");
    } else if (span_split(server, ":", &host, &port) && span_count(port, ':') > 0) {
        return text_refuse(why, "an IPv6 address needs brackets, as in redis://[::1]:6379");
    }
    url->port = DEFAULT_PORT;
    if (port.length > 0 && (!span_to_unsigned(port, UINT16_MAX, &url->port) || url->port == 0))
        return text_refuse(why, "the port is not a number from 1 to 65535" TRY_URL);
    return parse_host(host, is_ipv6, url, why) &&
           (database.length == 0 || parse_database(database, url, why));
}

static bool starts_with_slash(struct span span)
{
    return span.length > 0 && span.data[0] == '/';
}

static bool take_scheme(struct span *rest, bool *is_unix, struct text *why)
{
    *is_unix = false;
    if (take_any_prefix(rest, tls_schemes, COUNT_OF(tls_schemes)))
        return text_refuse(why, "TLS is not supported; reach Redis through a tunnel such as "
                                "stunnel, and use redis://");
    if (take_any_prefix(rest, tcp_schemes, COUNT_OF(tcp_schemes)))
        return true;
    *is_unix =
        take_any_prefix(rest, unix_schemes, COUNT_OF(unix_schemes)) || starts_with_slash(*rest);
    return *is_unix || !memmem(rest->data, rest->length, ":/", 2) ||
           text_refuse(why, "unknown scheme" TRY_URL);
}

bool url_parse(struct span typed, bool has_password, struct url *url, struct text *why)
{
    memset(url, 0, sizeof *url);
    if (typed.length > URL_MAX)
        return text_refuse(why, "it is longer than 8192 bytes");
    struct span rest = span_clean(typed);
    if (rest.length == 0)
        return text_refuse(why, "it is empty" TRY_URL);
    bool is_unix;
    if (!take_scheme(&rest, &is_unix, why))
        return false;
    if (!(is_unix && starts_with_slash(rest)) && !take_login(&rest, has_password, url, why))
        return false;

    struct span place;
    struct span options;
    span_split(rest, "?", &place, &options);
    if (!(is_unix ? parse_path(place, url, why) : parse_server(place, url, why)))
        return false;
    for (struct span option; options.length > 0;) {
        span_split(options, "&", &option, &options);
        if (!parse_option(option, url, why))
            return false;
    }
    return true;
}

void url_describe(const struct url *url, struct text *text)
{
    if (url->host[0] == '\0') {
        text_add_quoted(text, url->path, strlen(url->path));
        return;
    }
    bool is_ipv6 = strchr(url->host, ':') != NULL;
    text_add(text, is_ipv6 ? "[" : "");
    text_add(text, url->host);
    text_add(text, is_ipv6 ? "]:" : ":");
    text_add_number(text, url->port);
}

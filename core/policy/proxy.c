#include "core/policy/proxy.h"

#include <string.h>

#include "core/base/text.h"
#include "core/policy/match.h"

// What is between "scheme://user:password@" and the path.
static struct span authority_of(struct span url)
{
    struct span rest;
    const char *scheme_end = memmem(url.data, url.length, "://", 3);
    if (scheme_end != NULL)
        url = span_after(url, (size_t)(scheme_end + 3 - url.data));
    const char *at = memrchr(url.data, '@', url.length);
    if (at != NULL)
        url = span_after(url, (size_t)(at + 1 - url.data));
    span_split(url, "/?#", &url, &rest);
    return url;
}

bool proxy_from_variable(const char *entry, struct proxy *proxy)
{
    char first = ascii_lower(*entry);
    struct span value = first == 'h' || first == 'a' ? span_of(entry) : span_of("");
    if (!span_take_prefix(&value, "http_proxy=") && !span_take_prefix(&value, "https_proxy=") &&
        !span_take_prefix(&value, "all_proxy="))
        return false;
    struct span host = authority_of(span_clean(value));
    const char *colon = memrchr(host.data, ':', host.length);
    unsigned port = 0;
    *proxy = (struct proxy){0};
    if (host.length == 0)
        return false;
    if (colon != NULL &&
        span_to_unsigned(span_after(host, (size_t)(colon + 1 - host.data)), UINT16_MAX, &port))
        host = span_head(host, (size_t)(colon - host.data));
    if (span_take_prefix(&host, "["))
        span_take_suffix(&host, "]");
    struct match match;
    if (span_is(host, "localhost") || span_is(host, "0.0.0.0") || span_is(host, "::"))
        host = span_of("127.0.0.1");
    proxy->port = (uint16_t)port;
    proxy->has_address = match_parse(host, &match, TEXT_UNHEARD) && match.kind == MATCH_BLOCK;
    if (proxy->has_address)
        memcpy(proxy->address, match.block.address, sizeof proxy->address);
    return true;
}

bool proxy_is_at(const struct proxy *proxy, const struct endpoint *endpoint)
{
    uint16_t port = endpoint->port;
    if (proxy->port != 0 ? port != proxy->port : port != 80 && port != 443 && port != 1080)
        return false;
    return !proxy->has_address ||
           memcmp(proxy->address, endpoint->address, sizeof proxy->address) == 0 ||
           (address_is_loopback(proxy->address) && address_is_loopback(endpoint->address));
}

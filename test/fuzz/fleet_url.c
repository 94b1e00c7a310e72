// Any text gives a usable address or a reason, and a login changes neither the address nor what
// may be logged of it.
#include <stdlib.h>
#include <string.h>

#include "cli/fleet/url.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void require(bool holds)
{
    if (!holds)
        abort();
}

// Escapes every byte, so that the login comes back exactly.
static void check_as_password(struct span password)
{
    static char typed[URL_MAX];
    static struct url url;
    char buffer[512];
    struct text text = text_in(typed, sizeof typed);
    struct text said = text_in(buffer, sizeof buffer);
    text_add(&text, "redis://:");
    for (size_t i = 0; i < password.length; i++) {
        text_add_char(&text, '%');
        text_add_hex(&text, (unsigned char)password.data[i], 2);
    }
    text_add(&text, "@cache");
    require(url_parse(span_of(typed), false, &url, &said));
    require(url.password.length == password.length &&
            memcmp(url.password.bytes, password.data, password.length) == 0);
    url_describe(&url, &said);
    require(strcmp(buffer, "cache:6379") == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct url url;
    char buffer[512];
    struct text said = text_in(buffer, sizeof buffer);
    struct span typed = {(const char *)data, size};
    if (url_parse(typed, size % 2, &url, &said)) {
        require(said.length == 0);
        require(url.host[0] ? url.port > 0 && url.path[0] == '\0' : url.path[0] == '/');
        url_describe(&url, &said);
    }
    require(said.length > 0 && !said.truncated);
    for (size_t i = 0; i < said.length; i++)
        require((unsigned char)buffer[i] >= ' ');
    if (size <= URL_SECRET_MAX)
        check_as_password(typed);
    return 0;
}

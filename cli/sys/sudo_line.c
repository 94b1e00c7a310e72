#include "cli/sys/sudo_line.h"

#include <string.h>

#include "core/base/span.h"

static bool is_harmless(char byte)
{
    return ascii_is_letter(byte) || ascii_is_digit(byte) || strchr("%+,-./:=@_", byte) != NULL;
}

static bool is_control(char byte)
{
    return (unsigned char)byte < ' ' || byte == '\x7f';
}

void sudo_line_add(struct text *line, const char *word)
{
    bool needs_quotes = *word == '\0';
    for (const char *at = word; *at != '\0'; at++)
        needs_quotes |= !is_harmless(*at);
    text_add(line, needs_quotes ? " '" : " ");
    for (const char *at = word; *at != '\0'; at++) {
        if (*at == '\'') {
            text_add(line, "'\\''");
        } else if (is_control(*at) && *at != '\n') { // which dash can be given in no other way
            text_add(line, "'$'\\x");
            text_add_hex(line, (unsigned char)*at, 2);
            text_add(line, "''");
        } else {
            text_add_char(line, *at);
        }
    }
    text_add(line, needs_quotes ? "'" : "");
}

void sudo_line_begin(struct text *line, const char *launcher)
{
    bool is_on_path = strcmp(launcher, "/usr/bin/bwthrottle") == 0 ||
                      strcmp(launcher, "/usr/local/bin/bwthrottle") == 0;
    text_add(line, "sudo");
    sudo_line_add(line, is_on_path ? "bwthrottle" : launcher);
}

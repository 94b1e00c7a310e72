// Hooks for system and popen. They pass `environ` on by an inner call, and changing that would
// race with other threads. So where the limit has gone from it, the command puts it back:
//
//     export 'NAME=value' ...; exec /bin/sh -c 'COMMAND' sh
#include <string.h>

#include "core/base/arena.h"
#include "shim/process/launch.h"
#include "shim/process/life.h"
#include "shim/process/unlimited.h"
#include "shim/state/environment.h"
#include "shim/state/process.h"
#include "shim/sys/real.h"

// The kernel's limit on one argument.
#define COMMAND_SIZE ((size_t)128 * 1024)

static void add_word(struct text *text, const char *word)
{
    text_add(text, " '");
    for (; *word != '\0'; word++) {
        if (*word == '\'')
            text_add(text, "'\\''");
        else
            text_add_char(text, *word);
    }
    text_add(text, "'");
}

static bool is_exportable(const char *entry)
{
    size_t length = strspn(entry, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_");
    return entry[length] == '=';
}

static bool wrap(const char *command, struct text text)
{
    struct next_environment next = {.envp = environ};
    char *entries[environment_entry_count(&next)];
    char strings[environment_string_size(&next)];
    size_t given = environment_build(&next, entries, text_in(strings, sizeof strings));
    text_add(&text, "export");
    for (char **entry = entries + given; *entry != NULL; entry++)
        if (is_exportable(*entry))
            add_word(&text, *entry);
    text_add(&text, "; exec /bin/sh -c");
    add_word(&text, command);
    text_add(&text, " sh");
    return !text.truncated;
}

// The command to run instead, or NULL.
static char *prepare(const char *command)
{
    process_start();
    life_before_exec();
    if (process_is_limiting())
        launch_pass_carried(environ);
    if (command == NULL || !process_is_limiting() || environment_is_exempt(environ))
        return NULL;
    if (environment_needs_repair(environ)) {
        char *wrapped = arena_map(COMMAND_SIZE);
        if (wrapped != NULL && wrap(command, text_in(wrapped, COMMAND_SIZE)))
            return wrapped;
        arena_unmap(wrapped, COMMAND_SIZE);
    } else if (!environment_drops_limit(environ)) {
        return NULL;
    }
    unlimited_warn_about_environment("sh");
    return NULL;
}

HOOK int system(const char *command)
{
    char *wrapped = prepare(command);
    int status = REAL(system)(wrapped != NULL ? wrapped : command);
    arena_unmap(wrapped, COMMAND_SIZE);
    return status;
}

HOOK FILE *popen(const char *command, const char *mode)
{
    char *wrapped = prepare(command);
    FILE *stream = REAL(popen)(wrapped != NULL ? wrapped : command, mode);
    arena_unmap(wrapped, COMMAND_SIZE);
    return stream;
}

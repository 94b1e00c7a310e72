#include "shim/state/say.h"

#include "core/os/output.h"
#include "shim/state/descriptor_table.h"
#include "shim/state/process.h"
#include "shim/sys/inspect.h"

static _Atomic bool stderr_was_closed;

static bool may_be_network_socket(int fd)
{
    // The table may be out of date, but a sandbox can leave nothing else to ask.
    int64_t inode = kernel_socket_inode(fd);
    if (inode == 0 || (inode == KERNEL_FORBIDDEN && descriptor_is_free(fd)))
        return false;
    return output_is_network_socket(fd);
}

void say_on_stderr(const char *line, size_t length)
{
    if (!LOAD_RELAXED(&stderr_was_closed) && !may_be_network_socket(STDERR_FILENO))
        output_write(STDERR_FILENO, line, length);
}

void say_in_log(const char *line, size_t length)
{
    const char *path = process.settings.log_file;
    if (!path || output_append(path, line, length) < 0)
        say_on_stderr(line, length);
}

void say_unlimited(_Atomic bool *said, const char *what, const char *reason)
{
    if (!process_is_limiting() || atomic_exchange(said, true))
        return;
    char message[LOG_LINE_MAX];
    struct text text = text_in(message, sizeof(message));
    text_add(&text, what);
    text_add(&text, " is not limited: ");
    text_add(&text, reason);
    log_line(LEVEL_WARN, message);
}

void say_note_stderr(bool open)
{
    if (LOAD_RELAXED(&stderr_was_closed) == open && !process_is_vfork_child())
        STORE_RELAXED(&stderr_was_closed, !open);
}

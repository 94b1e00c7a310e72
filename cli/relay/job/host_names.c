#include "cli/relay/job/host_names.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/relay/job/path.h"
#include "cli/sys/clock.h"
#include "core/exec/name_note.h"
#include "core/network/dns.h"
#include "core/os/whole_file.h"

#define HOSTS_PATH "/etc/hosts"
#define HOSTS_MAX_BYTES ((size_t)64 << 20)

int host_names_serve_note(struct notification *notification)
{
    struct name_note note;
    if (notification_read(notification, notification->argument[1], &note, sizeof note) == 0)
        names_note((struct span){note.name, strnlen(note.name, sizeof note.name)}, note.address,
                   clock_now_ns);
    return -EBADF;
}

static bool fits(const char *pattern, const void *name)
{
    return name_fits(pattern, span_of(name));
}

// The file may list a million names.
static void note_if_wanted(const char *name, const uint8_t address[16])
{
    if (paths_find_name(fits, name))
        names_note(span_of(name), address, NULL);
}

void host_names_follow_file(void)
{
    static struct stat read_as;
    static uint32_t read_at_news;
    struct stat file;
    size_t size;
    if (!paths_find_name(NULL, NULL) || stat(HOSTS_PATH, &file) != 0 ||
        (read_at_news == paths_news() && file.st_ino == read_as.st_ino &&
         file.st_size == read_as.st_size &&
         memcmp(&file.st_mtim, &read_as.st_mtim, sizeof file.st_mtim) == 0))
        return;
    read_as = file;
    read_at_news = paths_news();
    char *data = whole_file_read(HOSTS_PATH, HOSTS_MAX_BYTES, &size, TEXT_UNHEARD);
    if (data == NULL)
        return;
    names_forget_lasting();
    hosts_read((struct span){data, size}, note_if_wanted);
    free(data);
}

#include "cli/ctl/base/user.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cli/ctl/base/common.h"
#include "cli/sys/user_identity.h"
#include "core/base/errno_text.h"

static struct user_identity chosen;

int user_become(const char *typed)
{
    char buffer[LOG_LINE_MAX];
    struct text why = text_in(buffer, sizeof buffer);
    struct label name = argument_label(span_of(typed));
    if (!user_identity_find(typed, &chosen))
        return complain(EXIT_USAGE, formatted_label("there is no user %s", name.text).text);
    if (chosen.user == geteuid() || user_identity_take(&chosen, true))
        return 0;
    int error = errno;
    refuse(&why, "only root can work on the pools of %s: ", name.text);
    text_add_error(&why, error);
    return complain(EXIT_FAILURE, buffer);
}

const char *user_chosen(void)
{
    return chosen.name[0] != '\0' ? chosen.name : NULL;
}

static uintptr_t page_size;

static void on_bus_error(int number, siginfo_t *info, void *context)
{
    (void)context;
    char *page = (char *)info->si_addr - (uintptr_t)info->si_addr % page_size;
    if (info->si_code == BUS_ADRERR &&
        mmap(page, page_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
             0) != MAP_FAILED)
        return;
    signal(number, SIG_DFL);
    (void)raise(number);
}

void user_distrust_files(void)
{
    page_size = (uintptr_t)sysconf(_SC_PAGESIZE);
    sigaction(SIGBUS, &(struct sigaction){.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO},
              NULL);
}

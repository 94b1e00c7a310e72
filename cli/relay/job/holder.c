#include "cli/relay/job/holder.h"

#include <unistd.h>

#include "cli/relay/job/process_list.h"
#include "cli/relay/trap/caller.h"
#include "cli/relay/trap/nesting.h"
#include "cli/sys/clock.h"
#include "cli/sys/process.h"
#include "cli/sys/sockets.h"
#include "core/base/base.h"

// Searches take at most a tenth of the time, after a first allowance.
#define PAUSE_PER_COST 10
#define ALLOWANCE_NS (200 * NS_PER_MS)

struct search {
    uint32_t inode;
    int usual_fd; // the only number to try, or -1
    struct holder found;
};

int holder_borrow(const struct holder *holder, uint64_t cookie)
{
    int copy = holder->process != 0 ? caller_copy_fd(holder->process, holder->fd) : -1;
    if (copy >= 0 && socket_cookie(copy) != cookie)
        close_and_clear(&copy);
    return copy;
}

static void try_fd(pid_t process, int fd, void *context)
{
    struct search *search = context;
    if (search->found.process == 0 && process_socket_inode(process, fd) == search->inode)
        search->found = (struct holder){process, fd};
}

// A relay's own copy does not count.
static void try_family(pid_t process, void *context)
{
    struct search *search = context;
    if (search->found.process != 0 || process == getpid() || nesting_is_relay(process))
        return;
    if (search->usual_fd >= 0)
        try_fd(process, search->usual_fd, search);
    else
        process_each_fd(process, try_fd, search);
    if (search->found.process == 0)
        process_each_child(process, try_family, search);
}

static bool try_listed(pid_t process, void *context)
{
    struct search *search = context;
    if (search->found.process != 0 || nesting_is_relay(process))
        return false;
    process_each_fd(process, try_fd, search);
    return true;
}

// A fork keeps the number and a dup keeps the process, so those are tried first.
bool holder_search(struct holder *holder, uint32_t inode)
{
    static int64_t rested_ns;
    struct search search = {.inode = inode, .usual_fd = holder->fd};
    int64_t now_ns = clock_now_ns();
    if (holder->process == 0 || now_ns < rested_ns - ALLOWANCE_NS)
        return false;
    int64_t before_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    process_each_child(holder->process, try_family, &search);
    if (search.found.process == 0)
        process_each_fd(holder->process, try_fd, &search);
    search.usual_fd = -1;
    if (search.found.process == 0)
        process_list_each(try_listed, &search);
    int64_t cost_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns;
    rested_ns = max_i64(rested_ns, now_ns) + cost_ns * PAUSE_PER_COST;
    *holder = search.found;
    return holder->process != 0;
}

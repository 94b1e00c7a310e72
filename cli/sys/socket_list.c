#include "cli/sys/socket_list.h"

#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/sys/process.h"
#include "cli/sys/sockets.h"
#include "core/base/base.h"

#define CARRYING_STATES                                                                            \
    (1U << TCP_ESTABLISHED | 1U << TCP_FIN_WAIT1 | 1U << TCP_FIN_WAIT2 | 1U << TCP_CLOSE_WAIT)

static void note_descriptor(pid_t process, int fd, void *context)
{
    struct socket_list *list = context;
    uint32_t inode = process_socket_inode(process, fd);
    if (inode == 0)
        return;
    if (list->count == list->room) {
        size_t room = 2 * list->room + 1;
        struct holding *larger = realloc(list->holdings, room * sizeof *larger);
        if (!larger)
            return;
        list->holdings = larger;
        list->room = room;
    }
    list->holdings[list->count++] = (struct holding){inode, process, fd};
}

void socket_list_add(struct socket_list *list, pid_t process)
{
    process_each_fd(process, note_descriptor, list);
}

static int compare_inodes(const void *left, const void *right)
{
    uint32_t first = ((const struct holding *)left)->inode;
    uint32_t second = ((const struct holding *)right)->inode;
    return (first > second) - (first < second);
}

void socket_list_sort(struct socket_list *list)
{
    if (list->count > 0)
        qsort(list->holdings, list->count, sizeof *list->holdings, compare_inodes);
}

const struct holding *socket_list_find(const struct socket_list *list, uint32_t inode)
{
    const struct holding *found = list->count == 0
                                      ? NULL
                                      : bsearch(&(struct holding){.inode = inode}, list->holdings,
                                                list->count, sizeof *found, compare_inodes);
    while (found && found > list->holdings && found[-1].inode == inode)
        found--;
    return found;
}

// False after the last part of the list.
static bool visit_next_part(int diagnostics, connection_visitor *visit)
{
    static union {
        struct nlmsghdr first;
        char room[32768];
    } part;
    ssize_t left = recv(diagnostics, &part, sizeof part, MSG_DONTWAIT);
    if (left <= 0)
        return false;
    for (struct nlmsghdr *at = &part.first; NLMSG_OK(at, left); at = NLMSG_NEXT(at, left)) {
        if (at->nlmsg_type != SOCK_DIAG_BY_FAMILY)
            return false;
        visit(NLMSG_DATA(at));
    }
    return true;
}

static void visit_family(uint8_t family, connection_visitor *visit)
{
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 body;
    } request = {
        .header = {sizeof request, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST | NLM_F_DUMP, 0, 0},
        .body = {.sdiag_family = family,
                 .sdiag_protocol = IPPROTO_TCP,
                 .idiag_states = CARRYING_STATES},
    };
    int diagnostics = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    bool has_more = diagnostics >= 0 && send(diagnostics, &request, sizeof request, 0) > 0;
    while (has_more)
        has_more = visit_next_part(diagnostics, visit);
    close_and_clear(&diagnostics);
}

void socket_list_each_connection(connection_visitor *visit)
{
    visit_family(AF_INET, visit);
    visit_family(AF_INET6, visit);
}

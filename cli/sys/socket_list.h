// The sockets of a family of processes, and the machine's TCP connections. Sockets are known by
// inode here. A copy of one would delay the program's close.
#ifndef CLI_SYS_SOCKET_LIST_H
#define CLI_SYS_SOCKET_LIST_H

#include <linux/inet_diag.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

struct holding {
    uint32_t inode;
    pid_t process;
    int fd;
};

// All zeros is empty.
struct socket_list {
    struct holding *holdings; // by inode
    size_t count, room;
};

// Lists what the process holds. Sort it before any search.
void socket_list_add(struct socket_list *list, pid_t process);
void socket_list_sort(struct socket_list *list);

// The first holding of that socket, or NULL.
const struct holding *socket_list_find(const struct socket_list *list, uint32_t inode);

typedef void connection_visitor(const struct inet_diag_msg *found);
void socket_list_each_connection(connection_visitor *visit);

#endif

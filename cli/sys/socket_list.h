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
struct inventory {
    struct holding *holdings; // by inode
    size_t count, room;
};

// Lists what the process holds. Sort it before any search.
void inventory_add(struct inventory *inventory, pid_t process);
void inventory_sort(struct inventory *inventory);

// The first holding of that socket, or NULL.
const struct holding *inventory_find(const struct inventory *inventory, uint32_t inode);

typedef void connection_visitor(const struct inet_diag_msg *found);
void inventory_each_connection(connection_visitor *visit);

#endif

// The program's epoll sets. The kernel gives them no identity, so copies are followed through dup.
#ifndef SHIM_EPOLL_SET_H
#define SHIM_EPOLL_SET_H

#include "shim/fdmap.h"

struct epoll_set {
    int fd; // any one of its descriptors
    unsigned references;
    struct watch *watches;
};

extern HIDDEN struct fdmap epoll_sets;

static inline struct epoll_set *epoll_set_of(int fd)
{
    return (struct epoll_set *)fdmap_get(&epoll_sets, fd);
}

// The rest is locked.

// For a new, empty set. NULL if there is no memory.
struct epoll_set *epoll_set_create(int fd);

// For a set that came through exec or from another process: learns its contents from the kernel.
struct epoll_set *epoll_set_import(int fd);

// These do nothing unless the first descriptor is a set.
void epoll_set_copy(int from, int to);
void epoll_set_drop(int fd);

#endif

// Where a program has one of its sockets. The relay keeps no copy of that socket, which would keep
// it open, and so borrows it from here when it must.
#ifndef CLI_RELAY_JOB_HOLDER_H
#define CLI_RELAY_JOB_HOLDER_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct holder {
    pid_t process; // 0 if unknown
    int fd;
};

// A copy of the socket with that cookie. -1 if the program has closed it, or moved it elsewhere.
int holder_borrow(const struct holder *holder, uint64_t cookie);

// Looks for a socket that has moved, among all of the job's processes. False if it is not found, or
// if searches have had their share of the relay's time.
bool holder_search(struct holder *holder, uint32_t inode);

#endif

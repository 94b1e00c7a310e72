#ifndef CORE_OS_NAGLE_H
#define CORE_OS_NAGLE_H

// An upload has been cut, and the rest comes later. Sends what Nagle's algorithm is holding, where
// that would otherwise wait 40 ms for a delayed ACK and leave in a lump.
void nagle_push(int fd);

#endif

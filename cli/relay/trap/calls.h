// The system calls that may stop at the relay, and their numbers on each architecture.
#ifndef CLI_RELAY_TRAP_CALLS_H
#define CLI_RELAY_TRAP_CALLS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define X32(number) (0x40000000 | (number))
#define NO_CALL (-1)

enum call_kind {
    CALL_SOCKET, // but not Unix, netlink or TCP
    CALL_BIND,
    CALL_CONNECT,
    CALL_ACCEPT,
    CALL_ACCEPT4,
    CALL_GETSOCKNAME,
    CALL_GETPEERNAME,
    CALL_SETSOCKOPT, // options that may belong to the real connection
    CALL_GETSOCKOPT,
    CALL_SENDTO, // these three with MSG_FASTOPEN, which connects, or for UDP
    CALL_SENDMSG,
    CALL_SENDMMSG,
    CALL_IO_URING_SETUP,
    CALL_EPOLL_CREATE,
    CALL_EPOLL_CREATE1,
    CALL_PRCTL,  // PR_SET_PDEATHSIG; under our no_new_privs also the two options for that
    CALL_EXECVE, // these three only under our no_new_privs
    CALL_EXECVEAT,
    CALL_LANDLOCK,
    CALL_CLOSE, // only with CLOSING_MARK
    CALL_EXIT_GROUP,
    CALL_SET_TID_ADDRESS, // as a program starts, on x86-64
    CALL_SOCKETCALL,      // 32-bit x86: one of the others, with its arguments in memory

    // For UDP alone. udp/ relies on their order.
    CALL_SEND,
    CALL_WRITE,
    CALL_WRITEV,
    CALL_READ,
    CALL_READV,
    CALL_PREADV2,
    CALL_RECV,
    CALL_RECVFROM,
    CALL_RECVMSG,
    CALL_RECVMMSG,
    CALL_DUP,
    CALL_DUP2,
    CALL_FCNTL, // only to duplicate
    CALL_SENDFILE,
    CALL_SPLICE,

    CALL_UNKNOWN,
};

// A kernel runs programs of more than one architecture, and the headers describe only the
// launcher's.
struct abi {
    uint32_t architecture; // 0 ends the list
    bool narrow;           // its pointers have 32 bits
    unsigned column;
};

#define CALL_COLUMNS 5
#define CALLS_MAX 48

struct call {
    enum call_kind kind; // CALL_UNKNOWN ends the list
    int number[CALL_COLUMNS];
};

// 32-bit x86 has one more way in, with the arguments in memory.
struct socketcall {
    uint8_t number; // 0 ends the list
    uint8_t argument_count;
    enum call_kind kind;
};

extern const struct abi abis[];
extern const struct call known_calls[];
extern const struct socketcall socketcalls[];

// Leaves `abi` alone for CALL_UNKNOWN.
enum call_kind call_identify(uint32_t architecture, int number, const struct abi **abi);
enum call_kind call_identify_socketcall(uint64_t number, unsigned *argument_count);

// The first of that kind.
int call_number(const struct abi *abi, enum call_kind kind);

#endif

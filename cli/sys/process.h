// Questions about another process or thread. An answer counts only if the thread is known to have
// lived throughout, since its number may pass to another.
#ifndef CLI_SYS_PROCESS_H
#define CLI_SYS_PROCESS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/resource.h>
#include <sys/types.h>

#define PROCESS_PATH_SIZE 64

// Names and opens a file of /proc/THREAD.
const char *process_path(char path[PROCESS_PATH_SIZE], pid_t thread, const char *name);
int process_open(pid_t thread, const char *name, int flags);

ssize_t process_read_link(pid_t thread, const char *name, char *target, size_t size);

// Reads the start of such a file, as a string. False unless that is all of it.
bool process_read_file(pid_t thread, const char *name, char *text, size_t size);

// Whether /proc knows processes by the numbers that this one does.
bool proc_is_ours(void);

// The number after `label`, such as "\nPPid:", in its status; or 0.
uint64_t process_status_number(pid_t thread, const char *label, int base);

// The process that the thread belongs to, and that process's parent. 0 if unknown.
pid_t process_of(pid_t thread);
pid_t process_parent(pid_t thread);

// The letter that ps shows, or 0.
char process_state(pid_t thread);

bool process_has_terminal(pid_t thread);

// Empty if unknown.
void process_name(pid_t thread, char *name, size_t size);

// 1 if it is in the relay's namespace of that kind ("ns/net"), 0 if not, -1 if it will not say.
int process_shares(pid_t thread, const char *kind);

// Returns how many bytes it has read, or -1 if the thread may not be inspected.
ssize_t process_read_memory(pid_t thread, uint64_t address, void *data, size_t size);

// Writing through a descriptor of "mem" reaches the address space that it was opened on, whatever
// becomes of the thread's number.
bool process_write_memory_by(int memory, uint64_t address, const void *data, size_t size);
bool process_write_memory(pid_t thread, uint64_t address, const void *data, size_t size);

// -1 with errno set.
int process_open_pidfd(pid_t thread);
int process_open_pidfd_of_process(pid_t process);

// Whether it says what its descriptors are.
bool process_shows_fds(pid_t thread);

// Calls `visit` with the number of each of its descriptors. False if it will not say.
bool process_each_fd(pid_t process, void (*visit)(pid_t process, int fd, void *context),
                     void *context);

// As prlimit.
bool process_limit(pid_t thread, int resource, const struct rlimit *wanted, struct rlimit *before);

// False too if it will not say.
bool process_is_out_of_fds(pid_t thread);

void process_each_thread(pid_t process, void (*visit)(pid_t thread, void *context), void *context);

// Calls `visit` with each child of each of its threads.
void process_each_child(pid_t process, void (*visit)(pid_t child, void *context), void *context);

// Whether /proc describes the descriptor so.
bool process_fd_is(pid_t process, int fd, const char *description);

// Whether /proc describes it as it does `own_fd` of this process.
bool process_fd_is_like(pid_t process, int fd, int own_fd);

// 0 if the descriptor is no socket.
uint32_t process_socket_inode(pid_t process, int fd);

// Whether it is a socket of "TCP" or "UDP", over either version of IP.
bool process_socket_is(pid_t process, int fd, const char *protocol);

#endif

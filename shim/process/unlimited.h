// Warnings about traffic that the shim cannot reach.
#ifndef SHIM_PROCESS_UNLIMITED_H
#define SHIM_PROCESS_UNLIMITED_H

#include <sys/socket.h>

#include "core/exec/program.h"

// After image_examine, in a process that has a limit.
void unlimited_warn_at_load(void);

// Lets this process and its forks share what has been said.
void unlimited_before_fork(void);

// Each of these is said once between a process and its forks, and is safe in a vfork child.
bool unlimited_is_news(const struct program *program);
void unlimited_warn_about_library(const char *name);
void unlimited_warn_about_environment(const char *name);

// After a connect that succeeded. It leaves errno alone.
void unlimited_warn_about_daemon(int fd, const struct sockaddr *address, socklen_t length);

#endif

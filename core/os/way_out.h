// Whether traffic leaves for the internet, and by which interface. Nothing here uses malloc or
// stdio, takes a lock or changes errno.
#ifndef CORE_OS_WAY_OUT_H
#define CORE_OS_WAY_OUT_H

#include <stdbool.h>
#include <stdint.h>

// From now on, `lan` and `loopback` do not match the proxies that `envp` names, and `lan` does not
// match an address behind a tunnel.
void way_out_start(char *const *envp);

// Adds the proxy of one "NAME=value", if it names one.
void way_out_note_variable(const char *entry);

// Whether the interface of this name carries the way to the internet. In doubt it does.
bool way_out_is_over(const char *device, int64_t now_ns);

#endif

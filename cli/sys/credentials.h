// A relay that root runs serves processes of other users. It acts with their rights, not its own.
#ifndef CLI_SYS_CREDENTIALS_H
#define CLI_SYS_CREDENTIALS_H

#include <linux/capability.h>
#include <stdbool.h>
#include <sys/types.h>

// Root may inspect another user's process only with CAP_SYS_PTRACE, and change its limits only with
// CAP_SYS_RESOURCE. A container has neither, but lets it take that user's ids for a moment. That is
// for the calling thread, and keeps errno. Beginning returns whether there is anything to end.
bool credentials_begin(pid_t thread);
bool credentials_begin_to_inspect(pid_t thread);
void credentials_end(bool has_begun);

// Evaluates the expression where it may inspect the thread.
#define INSPECTING(thread, expression)                                                             \
    __extension__({                                                                                \
        bool has_begun_ = credentials_begin_to_inspect(thread);                                    \
        __auto_type result_ = (expression);                                                        \
        credentials_end(has_begun_);                                                               \
        result_;                                                                                   \
    })

// A socket that belongs to the thread's user, for firewalls and routing rules that ask.
int process_make_socket(pid_t thread, int family, int type, int protocol);

// One of the same family and owner as `model`.
int process_make_socket_like(int model, int type);

// Whether this process has it in effect.
bool process_has_capability(int capability);

// Until process_restore_capabilities, the relay has no capability that the thread lacks.
void process_match_capabilities(pid_t thread);
void process_restore_capabilities(void);

#endif

// For a process that stays between its caller and the command, and takes signals by waiting.
#ifndef CLI_SIGNALS_H
#define CLI_SIGNALS_H

#include <signal.h>
#include <stddef.h>

// The signal state in which the launcher was called, which the command inherits.
struct signal_state {
    sigset_t mask;
    struct sigaction child_action;
};

// Blocks every signal that it puts in `held`, and lets children be waited for.
static inline void signals_hold(sigset_t *held, struct signal_state *callers)
{
    sigfillset(held);
    sigdelset(held, SIGBUS); // its handler deals with a pool file that was truncated
    sigprocmask(SIG_BLOCK, held, &callers->mask);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &callers->child_action);
}

static inline void signals_give_back(const struct signal_state *callers)
{
    sigaction(SIGCHLD, &callers->child_action, NULL);
    sigprocmask(SIG_SETMASK, &callers->mask, NULL);
}

#endif

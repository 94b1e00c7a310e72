// A brief trace of a thread that waits in a stopped call, to change or repeat that call.
#ifndef CLI_RELAY_TRAP_TRACE_H
#define CLI_RELAY_TRAP_TRACE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

// In the thread's own layout, which need not be the relay's.
struct registers {
    _Alignas(8) char bytes[512];
    const struct register_layout *layout;
};

// From here on it cannot leave its call without stopping. False if it may not be traced.
bool trace_seize(pid_t thread);

// Withdraws its call, which it makes again when it goes on. It does not wait for the stop.
void trace_interrupt(pid_t thread);

// The signal that it stopped for, 0 for another kind of stop, or -1 if it has ended.
int trace_await_stop(pid_t thread);

// It gets `signal`, unless that is 0.
void trace_detach(pid_t thread, int signal);

// The rest is for a thread that has stopped.

// Returns the mask that it had.
uint64_t trace_set_signal_mask(pid_t thread, uint64_t mask);

bool registers_read(pid_t thread, struct registers *registers);
bool registers_write(pid_t thread, const struct registers *registers);

uint64_t registers_argument(const struct registers *registers, unsigned index);
void registers_set_argument(struct registers *registers, unsigned index, uint64_t value);

// The address of that many free bytes under its stack.
uint64_t registers_free_room(const struct registers *registers, size_t size);

// Puts it just before the call that was withdrawn, so that it makes that again whatever its signal
// handlers say.
void registers_step_back(struct registers *registers);

// After stepping back: has it make another call, with four arguments, and stop behind that.
// `signal` is the one that it has stopped for. Its signals must be blocked.
bool trace_run_call(pid_t thread, struct registers registers, int number,
                    const uint64_t argument[4], int signal);

#endif

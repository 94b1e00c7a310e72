// A program may wait by a system call of its own, which passes no hook. The kernel then keeps
// telling it that a socket is ready, and the limiter keeps turning it away.
#ifndef SHIM_READY_SPIN_H
#define SHIM_READY_SPIN_H

// A wait has passed through a hook, or a call has moved bytes.
void spin_note_progress(void);

// A non-blocking call was turned away. If nothing else has happened for many of these, it sleeps
// until some flow may be funded, for a slice at most.
void spin_note_refusal(void);

#endif

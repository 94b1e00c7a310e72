// A helper's own descriptors, beside those that it was born with.
#ifndef CLI_SYS_DESCRIPTORS_H
#define CLI_SYS_DESCRIPTORS_H

// Moves a new descriptor out of the place of a standard one that is closed. Passes -1 through.
int above_standard_fds(int fd);

// Points a standard descriptor at /dev/null, so that no pipe or terminal is kept open.
void let_go_of(int standard_fd);

// In a process that stands in for a program, which has the descriptor now. It keeps stderr, and a
// file whose lock would have passed through an exec.
void let_go_of_inherited(int fd);

// When the program closes a pipe or a socket that it inherited, the other side must see that.
void let_go_of_all_inherited(void);

#endif

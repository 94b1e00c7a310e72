// A module that is loaded with RTLD_DEEPBIND finds libc's functions before it finds the hooks.
#ifndef SHIM_PROCESS_DEEPBIND_H
#define SHIM_PROCESS_DEEPBIND_H

// Makes libc's own symbol table lead to the hooks, from now on. Such a module then keeps all other
// symbols as it would, and is limited from its constructors on. Where that cannot be done, it
// warns.
void deepbind_prepare(void);

#endif

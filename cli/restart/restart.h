// The library that cli/restart/ builds. It is installed beside the shim.
#ifndef CLI_RESTART_RESTART_H
#define CLI_RESTART_RESTART_H

// close(-1, CLOSING_MARK, fd) stops at the relay, and says that `fd` is about to be closed. Any
// sandbox allows that call, and without a relay it only fails.
#define CLOSING_MARK 0x62776301

#endif

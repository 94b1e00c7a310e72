// The library that cli/restart/ builds. It is installed beside the shim.
#ifndef CLI_RESTART_RESTART_H
#define CLI_RESTART_RESTART_H

#define RESTART_NAME "libbwthrottle-restart.so"

#endif

// A connection can reach a descendant without a call that the filter stops: over a Unix socket, or
// by a Fast Open send through socketcall. To stop those calls would slow all reads and writes, so
// the descendants' sockets are looked through now and then instead.
#ifndef CLI_RELAY_CENSUS_H
#define CLI_RELAY_CENSUS_H

// Goes on until one such connection has been reported.
void census_start(void);

#endif

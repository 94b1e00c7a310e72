// A connection can reach a descendant without a call that the filter stops: over a Unix socket, or
// by a Fast Open send through socketcall. To stop those calls would slow all reads and writes, so
// the descendants' sockets are looked through now and then instead.
#ifndef CLI_RELAY_MAIN_SOCKET_SCAN_H
#define CLI_RELAY_MAIN_SOCKET_SCAN_H

// A process has made a stopped call. Looks grow rarer while none does.
void socket_scan_note_activity(void);

#endif

"""terminal_user.py PROMPT ANSWER COMMAND...: runs it on a new terminal, types the answer once it has
shown the prompt, prints all that it showed, and ends with its status."""
import os
import pty
import sys

prompt, answer = (os.fsencode(word) for word in sys.argv[1:3])
pid, terminal = pty.fork()
if pid == 0:
    os.execvp(sys.argv[3], sys.argv[3:])
shown = b""
while True:
    try:
        shown += os.read(terminal, 4096)
    except OSError:
        break
    if answer and prompt in shown:
        os.write(terminal, answer)
        answer = b""
sys.stdout.buffer.write(shown.replace(b"\r", b""))
sys.exit(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) % 256)

"""meter.py REPORT PORT:TARGET...: passes connections on to 127.0.0.1:TARGET and counts their bytes.
On SIGTERM it writes the steady rates, up and then down."""
import asyncio
import signal
import socket
import statistics
import sys
import time

arrivals = ([], [])


async def pump(reader, writer, log):
    try:
        while data := await reader.read(16384):
            writer.write(data)
            await writer.drain()
            log.append((time.monotonic(), len(data)))
        writer.write_eof()
    except OSError:
        writer.close()


def serve_for(target):
    async def serve(reader, writer):
        # Little may wait on the way to a slow reader, or it would be counted early.
        writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 16384)
        writer.transport.set_write_buffer_limits(0)
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", target)
        await asyncio.gather(pump(reader, far_writer, arrivals[0]), pump(far_reader, writer, arrivals[1]))
        writer.close()

    return serve


def steady_rate(log):
    """A line through the middle half of the bytes, since a download's window opens in lumps."""
    total, passed, marks = sum(size for _, size in log), 0, []
    for moment, size in log:
        passed += size
        if total / 4 <= passed <= total * 3 / 4:
            marks.append((moment, passed))
    return round(statistics.linear_regression(*zip(*marks)).slope)


async def main():
    done = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, done.set)
    for pair in sys.argv[2:]:
        port, target = map(int, pair.split(":"))
        await asyncio.start_server(serve_for(target), "127.0.0.1", port)
    await done.wait()
    with open(sys.argv[1], "w") as report:
        print(*map(steady_rate, arrivals), file=report)


asyncio.run(main())

"""Many clients that behave badly, until its input closes. Run it under gpuctl run.

    rude.py MANNER COUNT

    idle      they join the session, and do nothing
    stalled   they stop in the middle of a frame of 256 kB
    deaf      they send what the daemon must refuse, and never read that
    asking    they ask for the list of sessions, and hang up, again and again
    batches   they send batches of 256 kB as fast as the daemon reads them

The default limits let 256 of each stay, but for the deaf, who come back.
Messages are encoded by hand, to need no protobuf.
"""

import contextlib
import os
import select
import socket
import struct
import sys


def varint(number):
    low, high = number & 127, number >> 7
    return bytes([low | 128]) + varint(high) if high else bytes([low])


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def frame(number, body):
    message = field(number, body)
    return struct.pack("<I", len(message)) + message


def scripts(manner):
    """What a client sends first, and then for ever."""
    session, token, _ = os.environ["GPUD_SESSION"].split(":")
    hello = frame(1, field(1, 1) + field(2, 1) + field(6, 1))
    join = frame(11, field(1, int(session)) + b"\x11" + struct.pack("<Q", int(token, 16)))
    a_range = field(2, field(5, b"rude") + field(7, 1 << 40) + field(8, 1 << 41))
    batch = frame(16, field(1, int(session)) + a_range * (256_000 // len(a_range)))
    return {
        "idle": (hello + join, b""),
        "stalled": (hello + join + batch[:-1], b""),
        "deaf": (hello, frame(100, b"") * 1000),
        "asking": (hello + frame(34, b""), None),
        "batches": (hello + join, batch),
    }[manner]


def main():
    first, again = scripts(sys.argv[1])
    left = {}
    said_ready = False
    while True:
        missing = int(sys.argv[2]) - len(left)
        for _ in range(missing if sys.argv[1] in ("deaf", "asking") or not said_ready else 0):
            client = socket.socket(socket.AF_UNIX)
            client.connect(os.environ["GPUD_SOCKET"])
            client.setblocking(False)
            left[client] = memoryview(first)
        if not said_ready:
            print("ready", flush=True)
            said_ready = True
        ended, writable, _ = select.select([sys.stdin], [c for c in left if left[c]], [])
        if ended:
            return
        for client in writable:
            try:
                with contextlib.suppress(BlockingIOError):
                    rest = left[client][client.send(left[client]) :]
                    left[client] = rest or (again and memoryview(again))
            except OSError:
                left[client] = None
            if left[client] is None:
                client.close()
                del left[client]


if __name__ == "__main__":
    main()

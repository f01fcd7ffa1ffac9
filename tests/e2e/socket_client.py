"""A client written from docs/protocol.md, with Python's protobuf."""

import os
import socket
import struct

from harness import PATIENCE_S


class Client:
    def __init__(self, node, pb):
        self.pb = pb
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(PATIENCE_S)
        self.socket.connect(str(node.socket))

    def send(self, fds=(), **body):
        data = self.pb.Message(**body).SerializeToString()
        frame = struct.pack("<I", len(data)) + data
        sent = socket.send_fds(self.socket, [frame], fds) if fds else 0
        if frame[sent:]:
            self.socket.sendall(frame[sent:])

    def read(self, size):
        data = b""
        while len(data) < size:
            piece = self.socket.recv(size - len(data))
            assert piece, "the daemon hung up"
            data += piece
        return data

    def receive(self):
        return self.pb.Message.FromString(self.read(struct.unpack("<I", self.read(4))[0]))

    def greet(self):
        self.send(hello={"version": 1, "traceable": True, "command": "python client"})
        assert self.receive().welcome.version == 1
        return self

    def join(self, node, fds=(), options=()):
        start = node.spawn(node.gpuctl, "start", *options, os.getpid())
        session = self.receive().start.session
        self.send(fds, join={"session": session})
        self.send(ready={"session": session})
        assert start.wait(PATIENCE_S) == 0
        return session

    def leave(self, node):
        stop = node.spawn(node.gpuctl, "stop", os.getpid())
        self.send(stopped={"session": self.receive().stop.session})
        assert stop.wait(PATIENCE_S) == 0

"""relay.py FD COMMAND...: passes calls to a socket from another network namespace to the same port in this one."""

import contextlib
import os
import socket
import sys
import threading


def pump(source, target):
    with contextlib.suppress(OSError):
        while data := source.recv(65536):
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)


listener = socket.socket(fileno=int(sys.argv[1]))
if os.fork():
    listener.close()
    os.execvp(sys.argv[2], sys.argv[2:])
while True:
    ends = listener.accept()[0], socket.create_connection(listener.getsockname())
    for pair in (ends, ends[::-1]):
        threading.Thread(target=pump, args=pair).start()

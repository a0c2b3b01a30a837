"""Usage: relay.py ADDRESS PORT...

Passes each TCP connection to one of the ports on loopback on to the same port
of ADDRESS. It exits once it listens, and a child carries on.
"""

import os
import socket
import sys
import threading


def in_background(work, *args):
    thread = threading.Thread(target=work, args=args)
    thread.start()
    return thread


def pour(source, sink):
    try:
        for chunk in iter(lambda: source.recv(65536), b""):
            sink.sendall(chunk)
    except OSError:
        pass
    try:
        sink.shutdown(socket.SHUT_WR)
    except OSError:
        pass


def bridge(client, peer):
    with client, socket.create_connection(peer) as server:
        answers = in_background(pour, server, client)
        pour(client, server)
        answers.join()


def serve(listener, peer):
    while True:
        client, _ = listener.accept()
        in_background(bridge, client, peer)


def main(address, *ports):
    listeners = {}
    for port in map(int, ports):
        listeners[port] = socket.socket()
        listeners[port].bind(("127.0.0.1", port))
        listeners[port].listen(128)
    if os.fork():
        return
    nowhere = os.open(os.devnull, os.O_RDWR)
    for stream in range(3):
        os.dup2(nowhere, stream)
    servers = [in_background(serve, listener, (address, port)) for port, listener in listeners.items()]
    for server in servers:
        server.join()


main(*sys.argv[1:])

"""A StatsD server on loopback."""

import socket
import threading
from collections import defaultdict
from contextlib import contextmanager
from socketserver import BaseRequestHandler, UDPServer


class Statsd(UDPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), BaseRequestHandler)
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4_000_000)
        self.lines = []

    def finish_request(self, request, address):
        self.lines += [line for line in request[0].decode().splitlines() if ".readiness." in line]

    @property
    def settings(self):
        port = self.server_address[1]
        return {"METRICS__STATSD_ON": True, "METRICS__STATSD_HOST": "127.0.0.1", "METRICS__STATSD_PORT": port}

    def values(self):
        """What each of this package's metrics has had, by its name after `airflow.readiness.`."""
        found = defaultdict(list)
        for line in list(self.lines):
            name, _, value = line.partition("|")[0].rpartition(":")
            found[name.removeprefix("airflow.readiness.")].append(float(value))
        return dict(found)


@contextmanager
def statsd_server():
    with Statsd() as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()

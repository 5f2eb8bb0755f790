"""The daemon's two sockets: one for commands, and one for the stream."""

import zmq

from poreloop.daemon.control import ControlSocket, bind
from poreloop.daemon.settings import Network
from poreloop.errors import PoreloopError

_QUEUED_MESSAGES = 500  # for each subscriber: a few seconds of the stream


class Server(ControlSocket):
    def __init__(self, network: Network) -> None:
        address = network.address()
        super().__init__(network.host, network.control_port, "127.0.0.1" if address.is_unspecified else None)
        self.stream_keyed = not address.is_loopback
        self.stream = self._context.socket(zmq.PUB)
        self.stream.sndhwm = _QUEUED_MESSAGES
        if self.stream_keyed:
            self._key.lock(self.stream)
        try:
            self.stream_port = bind(self.stream, network.host, network.stream_port)
        except PoreloopError:
            self.close()
            raise

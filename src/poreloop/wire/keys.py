"""The CURVE key. Daemon and client hold the same pair, so whoever has the file may steer."""

from pathlib import Path
from typing import Annotated

import msgspec
import zmq
from filelock import FileLock

from poreloop.errors import PoreloopError
from poreloop.files import whole_file
from poreloop.home import home

_Z85 = Annotated[str, msgspec.Meta(pattern=r"^[0-9A-Za-z.\-:+=^!/*?&<>()\[\]{}@%$#]{40}$")]


class Key(msgspec.Struct, frozen=True):
    public: _Z85
    secret: _Z85

    def lock(self, socket: zmq.Socket) -> None:
        """Make a socket that is about to be bound demand this key."""
        socket.curve_secretkey = self.secret.encode()
        socket.curve_server = True

    def present(self, socket: zmq.Socket) -> None:
        """Make a socket that is about to connect show this key."""
        socket.curve_secretkey = self.secret.encode()
        socket.curve_publickey = socket.curve_serverkey = self.public.encode()


def load_key(path: Path | None = None) -> Key:
    """The key in that file or, by default, this user's own, which is made on first use."""
    path = path or _own_key_file()
    try:
        return msgspec.json.decode(path.read_bytes(), type=Key)
    except msgspec.DecodeError as error:
        raise PoreloopError(f"{path} is not a poreloop key file: {error}") from None


def _own_key_file() -> Path:
    path = home() / "key.json"
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            public, secret = zmq.curve_keypair()
            with whole_file(path) as scratch:
                scratch.touch(mode=0o600)
                scratch.write_bytes(msgspec.json.encode(Key(public.decode(), secret.decode())))
    return path

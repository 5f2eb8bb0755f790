"""Starting the daemon's other processes, and the pipes to them."""

import os
import struct
import subprocess
import sys
from collections.abc import Iterator
from typing import IO, Any

import msgspec

from poreloop.processes import APART
from poreloop.units import from_text, to_text

_LENGTH = struct.Struct("<I")
_ENCODER = msgspec.msgpack.Encoder(enc_hook=to_text)


def spawn(module: str) -> subprocess.Popen[bytes]:
    """Run a module in a process group of its own, out of the reach of the terminal's Ctrl-C, Ctrl-Z and closing."""
    # Idle BLAS threads spin, and would take the core that the loop needs.
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
    command = [sys.executable, "-P", "-m", module]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment, **APART)


def pipes_to_parent() -> tuple[IO[bytes], IO[bytes]]:
    """In a child: take standard input and output away from libraries that might print to them, or probe them."""
    incoming, outgoing = os.dup(0), os.dup(1)
    nothing = os.open(os.devnull, os.O_RDWR)
    os.dup2(nothing, 0)
    os.dup2(nothing, 1)
    os.close(nothing)
    return os.fdopen(incoming, "rb"), os.fdopen(outgoing, "wb")


def pack(message: object) -> bytes:
    body = _ENCODER.encode(message)
    return _LENGTH.pack(len(body)) + body


def send(pipe: IO[bytes], packed: bytes) -> None:
    pipe.write(packed)
    pipe.flush()


def receive(pipe: IO[bytes], kind: Any) -> Iterator[Any]:
    """Each whole message, until the other end closes or dies."""
    decoder = msgspec.msgpack.Decoder(kind, dec_hook=from_text)
    while len(head := pipe.read(_LENGTH.size)) == _LENGTH.size:
        (length,) = _LENGTH.unpack(head)
        if len(body := pipe.read(length)) < length:
            return
        yield decoder.decode(body)

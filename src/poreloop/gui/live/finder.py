"""Finding a daemon and joining its stream. All of this waits, so it is for a worker's thread."""

from typing import NamedTuple

import msgspec

from poreloop.errors import PoreloopError
from poreloop.records import Samples
from poreloop.wire import messages
from poreloop.wire.client import Client
from poreloop.wire.keys import Key
from poreloop.wire.messages import Reply, Snapshot, Status
from poreloop.wire.registry import find_daemon, living_daemons
from poreloop.wire.stream import Subscriber

_TIMEOUT_S = 3.0
_QUEUED_MESSAGES = 300  # an unpaced run's are a megabyte each, and may come faster than they can be drawn


class Joined(NamedTuple):
    client: Client
    subscriber: Subscriber
    status: Status
    snapshot: Snapshot
    envelope: Samples


class Finder:
    """Finds the daemon to watch, and the same one again after a restart."""

    def __init__(self, address: str | None, name: str | None, key: Key) -> None:
        self._address, self._name, self._key = address, name, key
        self._watched: str | None = None
        self._other_pids: set[int] | None = None
        self.is_gone = False  # the daemon that was watched is no longer running

    @property
    def is_local(self) -> bool:
        """Whether a daemon that is started here would be the one to watch."""
        return self._address is None

    def watch(self, name: str) -> None:
        """Turn to the daemon of this name, which has just been started."""
        self._name, self._watched = self._name and name, name

    def join(self) -> Joined:
        client = Client(self._address, name=None if self._address else self._choose(), key=self._key)
        try:
            status = _status_in(client.ask(messages.GetStatus(), _TIMEOUT_S))
        except msgspec.DecodeError as error:
            raise PoreloopError(f"The run uses another version of poreloop: {error}") from None
        if status.protocol != messages.PROTOCOL_VERSION:
            raise PoreloopError(f"The run speaks protocol {status.protocol}; install the same poreloop on both sides.")
        subscriber = client.subscribe(status)
        subscriber.socket.rcvhwm = _QUEUED_MESSAGES
        try:
            # Once one message has come, all later ones will, so that nothing falls between snapshot and stream.
            if subscriber.receive(_TIMEOUT_S) is None:
                raise PoreloopError(f"The run answers, but nothing comes from its port {status.stream_port}.")
            reply, envelope = client.snapshot()
            status = _status_in(reply)
        except BaseException:
            subscriber.close()
            raise
        assert reply.snapshot
        self._watched, self._other_pids = status.name, None
        self.is_gone = False
        return Joined(client, subscriber, status, reply.snapshot, envelope)

    def _choose(self) -> str:
        living = living_daemons()
        self.is_gone = all(listing.name != self._watched for listing in living)
        if self._name or self._watched is None:
            return find_daemon(self._name).name
        # One that was running beside ours is another experiment. Turning to it would hide that ours has gone.
        if self._other_pids is None:
            self._other_pids = {listing.pid for listing in living}
        if not self.is_gone:
            return self._watched
        newcomers = [listing.name for listing in living if listing.pid not in self._other_pids]
        if len(newcomers) != 1:
            raise PoreloopError(f"{self._watched} is not running.")
        return newcomers[0]


def _status_in(reply: Reply) -> Status:
    if reply.status is None:
        raise PoreloopError(reply.message)
    return reply.status

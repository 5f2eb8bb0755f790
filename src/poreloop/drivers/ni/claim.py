"""Which poreloop process has a card, and whether it may have left a voltage on the output."""

from urllib.parse import quote

from filelock import FileLock, Timeout

from poreloop.drivers.rig import RigFault
from poreloop.home import home


class CardTaken(RigFault):
    """Another poreloop has the card."""


class Claim:
    """A lock that ends with its process, and a flag that outlives it."""

    def __init__(self, device: str) -> None:
        self._device = device
        folder = home() / "cards"
        folder.mkdir(parents=True, exist_ok=True)
        stem = quote(device.casefold(), safe="")[:100]  # NI-DAQmx ignores case
        self._lock = FileLock(folder / f"{stem}.lock", thread_local=False)
        self._flag = folder / f"{stem}.driven"

    def take(self, wait_s: float = 0.0) -> None:
        try:
            self._lock.acquire(timeout=wait_s, poll_interval=0.005)
        except Timeout:
            message = f"Another poreloop is using the card {self._device}. End it first, with `poreloop ctl stop`."
            raise CardTaken(message) from None

    def release(self) -> None:
        self._lock.release(force=True)

    @property
    def driven(self) -> bool:
        """True from before the first voltage until 0 V is known to be out again."""
        return self._flag.exists()

    @driven.setter
    def driven(self, driven: bool) -> None:
        if driven:
            self._flag.touch()
        else:
            self._flag.unlink(missing_ok=True)

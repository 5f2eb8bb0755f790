"""Putting 0 V out from another process than the one that drove the card."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from nidaqmx.errors import DaqError

from poreloop.drivers.ni.card import Card
from poreloop.drivers.ni.claim import CardTaken, Claim
from poreloop.drivers.ni.faults import explained
from poreloop.drivers.rig import RigFault
from poreloop.drivers.settings import NiSettings

_DYING_S = 1.0  # that a killed loop may take to let go of its claim


def prepare_zeroer(settings: NiSettings) -> Callable[[], None]:
    """NI's library is loaded by its first call, which can take seconds. So make that call now."""
    with suppress(RigFault), explained(settings.device):  # opening the rig reports what is wrong
        Card(settings)
    return partial(_zero_abandoned_output, settings)


def _zero_abandoned_output(settings: NiSettings) -> None:
    """Put 0 V out, if a poreloop that is now dead may have left anything else there."""
    claim = Claim(settings.device)
    try:
        if not claim.driven:
            return
        claim.take(_DYING_S)
    except CardTaken:
        return
    try:
        if claim.driven:
            with explained(settings.device):
                card = Card(settings)
                try:
                    card.write_zero()
                except DaqError:  # the driver may still keep the dead process's reservation
                    card.device.reset_device()
                    card.write_zero()
            claim.driven = False
    finally:
        claim.release()

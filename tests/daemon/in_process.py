"""The loop in this process, unpaced, on a simulated pore."""

from collections import defaultdict

from poreloop.daemon.loop import LoadedModel, Loop
from poreloop.daemon.settings import Settings
from poreloop.drivers.rigs import open_rig
from poreloop.drivers.settings import SimSettings
from poreloop.records import Annotation


def notes(entries):
    """What programs noted, by capture."""
    noted = defaultdict(dict)
    for entry in entries:
        if isinstance(entry, Annotation):
            noted[entry.capture] |= entry.values
    return noted


class Bench:
    def __init__(self, classifier=None, *, sim=None, rig=None, dry_run=False, seed=1, **settings):
        self.settings = Settings(SimSettings(**{"capture_rate_hz": 20} | (sim or {})), **settings)
        self.rig = rig or open_rig(self.settings.rig, paced=False, seed=seed)
        self.loop = Loop(self.rig, self.settings, classifier and LoadedModel(classifier, "toy", ""), dry_run=dry_run)
        self.entries = []
        self.rig.start()
        self.loop.start()

    def play(self, seconds):
        """Run on, and return the entries of that time."""
        until = self.loop.engine.position + seconds * self.rig.source.rate_hz
        while self.loop.engine.position < until and not self.loop.done:
            self.loop.step()
        new = self.loop.harvest()[1]
        self.entries += new
        return new

    def all(self, kind, **fields):
        matching = (entry for entry in self.entries if isinstance(entry, kind))
        return [entry for entry in matching if all(getattr(entry, name) == value for name, value in fields.items())]

    @property
    def state(self):
        return self.loop.state(0)

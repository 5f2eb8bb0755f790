"""Trying a model in a spare process, so that the loop finds its kernels compiled.

A compiler at work in the loop's own process can hold the interpreter lock for long enough to pass for a hang.
"""

import os
import threading
from contextlib import suppress

import numpy as np

from poreloop.daemon.children import pack, pipes_to_parent, receive, send, spawn
from poreloop.models.classifier import Blockade, Classifier
from poreloop.models.store import load_model

_ONE_AT_A_TIME = threading.Lock()


def run_once(classifier: Classifier, rate_hz: float) -> None:
    """Call every kernel that a signal at this rate needs."""
    from poreloop.models.adaptation import Adaptation  # these load numba, which the main process does without
    from poreloop.models.own import OwnModel

    fraction = np.random.default_rng(0).normal(0.4, 0.02, round(0.3 * rate_hz) + 2).astype(np.float32)
    if isinstance(classifier, OwnModel):
        classifier.go_live()
    else:
        Adaptation(classifier, rate_hz).calls(Blockade(fraction, rate_hz, 0.02, True))


def rehearse(path: str, rate_hz: float) -> None:
    """Return when the model's kernels are on disk. What is wrong with the model is for the loop to find and say."""
    with _ONE_AT_A_TIME, suppress(OSError), spawn("poreloop.daemon.rehearsal") as child:
        assert child.stdin
        send(child.stdin, pack((path, rate_hz)))
        child.wait()


def _main() -> None:
    incoming, _ = pipes_to_parent()

    def end_with_parent() -> None:
        incoming.read()
        os._exit(0)

    with suppress(Exception):
        path, rate_hz = next(receive(incoming, tuple[str, float]))
        threading.Thread(target=end_with_parent, daemon=True).start()
        run_once(load_model(path), rate_hz)
    os._exit(0)


if __name__ == "__main__":
    _main()

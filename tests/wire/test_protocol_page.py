import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from daemon.harness import SIM, daemon

from poreloop.wire.stream import Subscriber

PAGE = Path(__file__).parents[2] / "docs" / "specs" / "protocol.md"


def test_the_ten_line_subscriber_prints_the_runs_events(tmp_path):
    (script,) = re.findall(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)
    assert len(script.splitlines()) <= 10
    with (
        daemon(tmp_path, SIM + '[rules]\nhold = "50ms"\n') as run,
        subprocess.Popen([sys.executable, "-c", script, run.listing.stream], stdout=subprocess.PIPE) as subscriber,
    ):
        samples, residual = map(float, subscriber.stdout.readline().split())
        subscriber.kill()
    table = pd.read_csv(run.out / "events.csv")
    nearest = table.loc[(table.residual - residual).abs().idxmin()]
    assert (nearest.dwell_s * 250_000, nearest.residual) == pytest.approx((samples, residual))


def test_a_stream_that_is_open_to_other_machines_needs_the_key(tmp_path):
    with (
        daemon(tmp_path, SIM + '[network]\nhost = "0.0.0.0"\n') as run,
        Subscriber(run.listing.stream) as stranger,
        run.client.subscribe(run.status()) as friend,
    ):
        assert all(friend.receive(60) for _ in range(20))
        assert stranger.receive(0.2) is None

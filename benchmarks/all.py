"""Run the benchmarks one after another: the peers first, then every command, then each topic."""

import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
DATA = HERE.parents[1] / "shared" / "data"
TOPICS = "peers detector commands loop programs card enrichment classifiers classifying early barcodes adapting paper"
TOPICS += " kinetics analysis reading rigs proteins monitor soak"

if __name__ == "__main__":
    for topic in sys.argv[1:] or TOPICS.split():
        print(f"\n## {topic}\n", flush=True)
        real_recordings = [DATA] if topic in ("early", "barcodes") and DATA.is_dir() else []
        subprocess.run([sys.executable, HERE / f"{topic}.py", *real_recordings], check=True)

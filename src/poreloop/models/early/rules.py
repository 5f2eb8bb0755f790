"""When evidence from kinetics makes a call. A look runs these as they are, and `bulk` compiles them."""

import math
from typing import Any

import numpy as np

# Strangeness is 1 at the limit for one look. Looking many times needs a margin on both sides of it.
_FAMILIAR, _STRANGE = 0.85, 1.3
_STRANGE_AFTER_CALL = 1.5
_REVISION_RISK = 0.1
_SHORTEST_GAP_S, _LONGEST_GAP_S = 0.02, 0.05  # between revisions


def revision_risk(error_rate: float | None) -> float:
    return min(error_rate or 1.0, _REVISION_RISK)


def first_call_is_due(risk: float, most_risk: float, strangeness: float, may_name: bool, last: bool) -> bool:
    return last or strangeness > _STRANGE or (may_name and risk <= most_risk and strangeness < _FAMILIAR)


def revision_is_due(risk: float, most_risk: float, strangeness: float, refuted: bool) -> bool:
    """A call is `refuted` if another class now fits better than the one that it named."""
    return strangeness > _STRANGE_AFTER_CALL or (risk <= most_risk and (refuted or strangeness < _FAMILIAR))


def end_is_in_doubt(strangeness: Any) -> Any:
    """Whether an earlier call stands. Otherwise a whole blockade, which has shown all it has, outweighs its start."""
    return (strangeness >= _FAMILIAR) & (strangeness <= _STRANGE_AFTER_CALL)


def next_revision(checkpoints: np.ndarray, seen: int, frame_s: float) -> int:
    gap = min(max(min(_SHORTEST_GAP_S / frame_s, checkpoints[-1] / 8), seen / 4), _LONGEST_GAP_S / frame_s)
    wanted = seen + math.ceil(gap)
    return int(checkpoints[np.searchsorted(checkpoints, wanted)]) if wanted < checkpoints[-1] else wanted

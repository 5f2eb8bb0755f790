"""Sorting on a model's calls. Its parameters are the keys of `[rules]`, by which the engine reaches its verdicts."""

from poreloop.programs import Pore


async def sort(pore: Pore, **rules: object) -> None:
    """Eject the molecules that the model calls unwanted, and release the others after their hold.

    Parameters
    ----------
    keep
        The labels to keep. With none given, every molecule is kept for its hold.
    hold
        How long a kept molecule may stay, from its capture.
    hold_by_label
        Another hold for some labels.
    min_confidence
        A call below this is doubtful.
    doubtful
        What becomes of a doubtful molecule.
    max_looks
        A molecule that is still doubtful after this many looks is ejected.
    control_fraction
        The share of molecules that is never ejected early, as a control group.
    """
    last_pulsed = None
    while True:
        decision = await pore.decision()
        if decision.verdict == "eject" and decision.control:
            pore.spare("control group")
        elif decision.verdict in ("eject", "release") and decision.capture != last_pulsed:
            last_pulsed = decision.capture
            await (pore.eject() if decision.verdict == "eject" else pore.release())

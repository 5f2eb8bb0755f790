"""One pass over everything that could keep a run from starting."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec import Struct

from poreloop.daemon.settings import Settings
from poreloop.drivers.rigs import open_rig
from poreloop.drivers.settings import NiSettings
from poreloop.errors import PoreloopError, describe
from poreloop.models.classifier import Conditions
from poreloop.wire.registry import check_name


class Findings(Struct):
    problems: list[str] = []
    facts: list[str] = []

    @contextmanager
    def noting_problems(self) -> Iterator[None]:
        try:
            yield
        except (PoreloopError, OSError) as error:
            self.problems.append(describe(error))


def examine(settings: Settings) -> Findings:
    """Look at the rig, the model and the rules. No voltage is put out."""
    findings = Findings()
    with findings.noting_problems():
        settings.network.address()
    if settings.name:
        with findings.noting_problems():
            check_name(settings.name)
    conditions = None
    with findings.noting_problems():
        conditions = _examine_rig(settings, findings)
    _examine_model(settings, conditions, findings)
    if settings.proteins:
        for path in filter(None, (settings.proteins.database, settings.proteins.model)):
            with findings.noting_problems():
                Path(path).open("rb").close()
    return findings


def _examine_rig(settings: Settings, findings: Findings) -> Conditions:
    if not isinstance(settings.rig, NiSettings):
        rig = open_rig(settings.rig, paced=settings.rig.hardware)
        rig.close()
        what = {"sim": "simulator", "replay": "recording"}.get(settings.rig.kind, f"rig {settings.rig.kind}")
        findings.facts.append(f"The {what} gives {rig.source.rate_hz:,g} Hz.")
        return Conditions(rig.source.rate_hz, rig.source.filter_hz, settings.first_bias_mv if rig.adjustable else None)

    from poreloop.drivers.ni.inspection import Inspection

    card = Inspection(settings.rig, settings.block)
    findings.facts += card.facts
    findings.problems += card.problems
    asked_mv = [settings.bias_mv, settings.ejection.pulse_mv, *(step.bias_mv for step in settings.schedule)]
    most_mv = max(abs(mv or 0.0) for mv in asked_mv)
    if card.reach_mv and most_mv > card.reach_mv:
        findings.problems.append(f"The settings ask for {most_mv:g} mV; the output reaches ±{card.reach_mv:g} mV.")
    return Conditions(card.rate_hz, card.filter_hz, settings.bias_mv or None)


def _examine_model(settings: Settings, conditions: Conditions | None, findings: Findings) -> None:
    first = None
    with suppress(PoreloopError):  # the settings' own check has named that
        first = settings.first_program(settings.catalog())
    with findings.noting_problems():
        classifier = None
        if settings.model:
            from poreloop.models.store import check_fit, load_model

            classifier = load_model(Path(settings.model))
            findings.facts.append(f"The model knows {', '.join(map(str, classifier.classes_))}.")
            if conditions:
                with findings.noting_problems():
                    check_fit(classifier, conditions)
        if first:
            first[0].check_labels(first[1], classifier)

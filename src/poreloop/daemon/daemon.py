"""A run, as its main process sees it: it starts the loop, and records, publishes and counts what that reports."""

import math
import os
import queue
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import msgspec
import numpy as np
from msgspec.structs import replace

from poreloop.daemon import logoff
from poreloop.daemon.alarm_command import AlarmCommand
from poreloop.daemon.link import SWITCH_S, Batch, Plan
from poreloop.daemon.loop_handle import LoopHandle
from poreloop.daemon.publisher import Publisher
from poreloop.daemon.recorder import Recorder, dated_folder
from poreloop.daemon.rehearsal import rehearse
from poreloop.daemon.schema import refuse
from poreloop.daemon.server import Server
from poreloop.daemon.tally import Tally
from poreloop.errors import PoreloopError, describe
from poreloop.recordings.native.folder import check_unused
from poreloop.records import Alarm, GainChange, JournalEntry, Note, Result, scale_block
from poreloop.units import to_text
from poreloop.wire import messages
from poreloop.wire.registry import Listing, announce, claim_name

if TYPE_CHECKING:
    from poreloop.daemon.candidates import CandidateSearch

STATUS_EVERY_S = 0.2
_DISK_WARNING_S = 3600.0
_DISK_STALL_S = 2.0


class Daemon:
    """Entering starts the run. Leaving stops it, and waits until the output is at 0 V and the recording is whole.

    `out` is the folder of the first recording. `go_ahead` is given the daemon's addresses once all is ready, and
    returns what the start waits for.
    """

    def __init__(
        self, plan: Plan, out: Path | None = None, go_ahead: Callable[[Listing], Future[None]] | None = None
    ) -> None:
        refuse(plan.settings.conflicts(), "settings")
        if out:
            check_unused(out)
        self.news: queue.Queue[Alarm | Note] = queue.Queue(1000)  # what the user should be told
        self.started = False  # from then on there is a recording to finish
        self.error: str | None = None
        self._plan = plan
        self._go_ahead = go_ahead
        self._out = out and out.absolute()
        self._lock = threading.RLock()  # between the threads that relay batches and answer commands
        self._over: Future[str] = Future()
        self._alarms: dict[str, Alarm] = {}  # those of this process
        self._told_to_stop = threading.Event()
        self._samples = 0
        self._loop_cpu_s = self._card_delay_s = 0.0
        self._cpu_share: float | None = None
        self._on_alarm = AlarmCommand(plan.settings.unattended.on_alarm, self._tell)

    def __enter__(self) -> Self:
        settings = self._plan.settings
        self._kind = settings.rig.kind
        with ExitStack() as stack:
            stack.callback(sys.setswitchinterval, sys.getswitchinterval())
            sys.setswitchinterval(SWITCH_S)
            stack.callback(self._on_alarm.close)
            self._loop = LoopHandle(self._plan)
            stack.callback(self._loop.close)
            self.name = stack.enter_context(claim_name(settings.name or self._kind, exactly=bool(settings.name)))
            self._server = Server(settings.network)
            stack.callback(self._server.close)
            self._search = _candidate_search(self._plan)
            ready = self._loop.wait_until_ready()
            self._source, self._scaling, self._state = ready.source, ready.source.scaling, ready.state
            self._programs = ready.programs
            self._tally = Tally(ready.source.rate_hz, ready.source.bias_mv)
            self._publisher = Publisher(self._server.stream, ready.source.rate_hz)
            self._recorder = Recorder(ready.source, self._metadata, self._plan.buffered_batches)
            self.recordings = self._recorder.folders
            self.address, stream = map(self._server.address, (self._server.control_port, self._server.stream_port))
            keyed = self._server.stream_keyed
            listing = Listing(self.name, os.getpid(), self.address, stream, keyed, ready.supervisor_address)
            with ExitStack() as unused:
                unused.callback(self._recorder.close)
                if self._go_ahead:
                    self._wait_for(self._go_ahead(listing))
                if self._plan.record:
                    self._record(messages.Record()).result()
                unused.pop_all()
            self.started = True
            self._started_s, self._started_cpu_s = time.perf_counter(), time.process_time()
            self._loop.start()
            threading.Thread(target=self._relay, daemon=True).start()
            stack.enter_context(logoff.before_logoff(self._stop_for_logoff, logoff.SECOND))
            stack.callback(self.wait)
            stack.callback(self.stop)
            announce(listing)
            self._server.serve(self._handle)
            self._cleanup = stack.pop_all()
        return self

    def _wait_for(self, go_ahead: Future[None]) -> None:
        while not wait([go_ahead], 0.02).done:
            self._publish_status()  # by which the starter knows that it is subscribed
        go_ahead.result()

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def stop(self, reason: str = "Stopped on request.") -> None:
        self._told_to_stop.set()
        self._loop.stop(reason)

    def _stop_for_logoff(self) -> None:
        self.stop(logoff.REASON)
        self.wait()

    def wait(self, timeout_s: float | None = None) -> bool:
        """Whether the run is over."""
        return bool(wait([self._over], timeout_s).done)

    @property
    def truth(self) -> list[tuple[int, str]]:
        """Once a simulated run is over: the start and true species of its latest molecules."""
        return self._loop.ended.truth if self._loop.ended else []

    def status(self) -> messages.Status:
        with self._lock:
            state, rate_hz = self._state, self._source.rate_hz
            keep = state.rules.keep if state.rules else None
            summary = self._tally.summary(self._samples, keep, self._cpu_share)
            summary.card_delay_ms = round(self._card_delay_s * 1000, 2) or None
            mean_pa, rms_pa, conductance_ns = (None if math.isnan(one) else one for one in state.reading)
            return messages.Status(
                run=self._publisher.run,
                seq=self._publisher.next_number("status"),
                name=self.name,
                protocol=messages.PROTOCOL_VERSION,
                stream_port=self._server.stream_port,
                stream_keyed=self._server.stream_keyed,
                rig=self._kind,
                rate_hz=rate_hz,
                running=self._loop.ended is None,
                armed=state.armed,
                dry_run=state.dry_run,
                zeroed=state.zeroed,
                bias_mv=state.bias_mv,
                measured_mv=state.measured_mv,
                cap_mv=state.cap_mv,
                rails_pa=self._scaling.rails_pa if self._scaling.rails else None,
                pore=state.pore,
                open_pa=None if math.isnan(state.open_pa) else state.open_pa,
                noise_pa=None if math.isnan(state.noise_pa) else state.noise_pa,
                mean_pa=mean_pa,
                rms_pa=rms_pa,
                conductance_ns=conductance_ns,
                backlog_ms=state.backlog / rate_hz * 1000,
                recording=str(self._recorder.folder or ""),
                folder=str(self._folder),
                recordings=list(map(str, self.recordings)),
                metadata=self._recorder.described,
                disk_left_s=self._recorder.disk_left_s,
                model=state.model,
                classes=state.classes,
                keep=list(state.classes if keep is None else keep),
                alarms=[*state.alarms, *self._alarms.values()],
                summary=summary,
                candidates=self._search.candidates if self._search else [],
                molecules=self._search.molecules if self._search else 0,
                resume_mv=state.resume_mv,
                output_mv=state.output_mv,
                offset_mv=state.offset_mv,
                program=state.program,
                programs=self._programs,
                ejection=state.ejection,
            )

    def _metadata(self, described: dict[str, Any]) -> dict[str, Any]:
        state = self._state
        settings = replace(self._plan.settings, model=state.model, rules=state.rules, metadata=described)
        return {
            "settings": msgspec.to_builtins(settings, enc_hook=to_text),
            "model_hash": state.model_hash,
            "dry_run": state.dry_run,
            "seed": self._plan.seed,
            "user": settings.metadata,
        }

    def _relay(self) -> None:
        try:
            next_status_s = 0.0
            for batch in self._loop.batches():
                self._take(batch)
                if time.perf_counter() >= next_status_s:
                    next_status_s = time.perf_counter() + STATUS_EVERY_S
                    self._measure_cpu()
                    self._update_alarms()
                    self._publish_status()
                if self._recorder.failure or self._server.failure:
                    self.stop("Stopped by a fault.")
            self._measure_cpu()
            assert self._loop.ended
            self.error = self._loop.ended.error or self._server.failure
            if error := self.error or self._recorder.failure:
                self._journal([Alarm(self._samples, "fault", error)])
                self._alarms["fault"] = Alarm(self._samples, "fault", error)
        except Exception as error:
            self.error = f"The daemon failed, which is a fault in poreloop: {error!r}"
            raise
        finally:
            try:
                self._recorder.close()
                errors = self.error, self._recorder.failure, self._recorder.moved, self._recorder.unfinished
                self.error = " ".join(filter(None, errors)) or None
                if self._search and not self.error:
                    self._search.finish(self._told_to_stop)
                self._publish_status()
                self._publisher.publish_end()
            finally:
                recorded = "the recording complete" if self.recordings else "nothing recorded"
                self._over.set_result(self.error or f"Stopped, with the output at 0 V and {recorded}.")

    def _take(self, batch: Batch) -> None:
        raw = np.frombuffer(batch.raw, self._source.dtype)
        self._recorder.put(raw, batch.entries)
        pa = scale_block(self._samples, raw, self._scaling, batch.entries)
        if self._search:
            self._search.add(pa, batch.entries, self._source.rate_hz)
        with self._lock:
            if len(pa):
                self._publisher.publish_signal(self._samples, pa)
            self._samples += len(pa)
            self._state = batch.state
            self._announce(batch.entries)
            self._tally.capture_counter.advance(self._samples, batch.state.pore)
            self._loop_cpu_s, self._card_delay_s = batch.cpu_s, batch.card_delay_s

    def _announce(self, entries: list[JournalEntry]) -> None:
        self._tally.add(entries)
        self._publisher.publish_entries(entries)
        for entry in entries:
            if isinstance(entry, GainChange):
                self._scaling = entry.scaling
            elif isinstance(entry, Result):
                self._tell(entry.text)
            elif isinstance(entry, Alarm | Note) and not self.news.full():
                self.news.put(entry)
            if isinstance(entry, Alarm):
                self._on_alarm.tell(entry, self.name)

    def _tell(self, text: str) -> None:
        with suppress(queue.Full):
            self.news.put_nowait(Note(self._samples, text))

    def _journal(self, entries: list[JournalEntry]) -> None:
        self._recorder.put(np.empty(0, self._source.dtype), entries)
        with self._lock:
            self._announce(entries)

    def _measure_cpu(self) -> None:
        used_s = self._loop_cpu_s + time.process_time() - self._started_cpu_s + self._loop.supervisor_cpu_s()
        self._cpu_share = round(used_s / (time.perf_counter() - self._started_s), 4)

    def _update_alarms(self) -> None:
        """Raise and clear the alarms of this process."""
        rate_hz, left_s = self._source.rate_hz, self._recorder.disk_left_s
        needed_s = _DISK_WARNING_S if self._plan.duration_s is None else self._plan.duration_s - self._samples / rate_hz
        troubles = {"proteins": self._search.failure if self._search else None, "unfinished": self._recorder.unfinished}
        troubles["deleted"] = self._recorder.moved
        if left_s is not None and left_s < needed_s:
            troubles["disk"] = f"The disk will be full in {left_s / 60:.1f} min. Free some, or use `ctl record DIR`."
        if not self._plan.fast and self._samples - self._recorder.handled > _DISK_STALL_S * rate_hz:
            troubles["disk-stall"] = "The disk is not keeping up. Samples are being held in memory."
        for code, text in troubles.items():
            if text and code not in self._alarms:
                self._journal([Alarm(self._samples, code, text)])
        with self._lock:
            self._alarms = {code: Alarm(self._samples, code, text) for code, text in troubles.items() if text}

    def _publish_status(self) -> None:
        with self._lock:
            self._publisher.publish("status", self.status())

    def _handle(self, command: messages.AnyCommand) -> Future[list[bytes]]:
        frames: Future[list[bytes]] = Future()

        def reply(done: Future[str]) -> None:
            error = done.exception()
            message = describe(error) if isinstance(error, Exception) else done.result()
            frames.set_result([msgspec.json.encode(messages.Reply(error is None, message, self.status()))])

        match command:
            case messages.GetStatus():
                frames.set_result([msgspec.json.encode(messages.Reply(True, "", self.status()))])
            case messages.GetSnapshot():
                with self._lock:
                    status, (snapshot, envelope) = self.status(), self._publisher.snapshot()
                frames.set_result([msgspec.json.encode(messages.Reply(True, "", status, snapshot)), envelope.tobytes()])
            case messages.Stop():
                self.stop()
                self._over.add_done_callback(reply)
            case messages.Record():
                self._record(command).add_done_callback(reply)
            case messages.Model():
                threading.Thread(target=self._change_model, args=(command, reply), daemon=True).start()
            case _:
                self._loop.order(command).add_done_callback(reply)
        return frames

    def _record(self, command: messages.Record) -> Future[str]:
        if self._loop.ended:
            raise PoreloopError("The run has ended.")
        if command.off:
            if command.path or command.meta:
                raise PoreloopError("To end a recording takes neither a folder nor metadata.")
            return self._recorder.record(None, {})
        first = not self.recordings  # the settings describe the first sample only
        described = (self._plan.settings.metadata if first else {}) | command.meta
        folder = Path(command.path).absolute() if command.path else self._out if first else None
        return self._recorder.record(folder or dated_folder(self._folder, sample=command.meta.get("sample")), described)

    @property
    def _folder(self) -> Path:
        latest = self.recordings[-1] if self.recordings else self._out
        return latest.parent if latest else Path.cwd()

    def _change_model(self, command: messages.Model, reply: Callable[[Future[str]], None]) -> None:
        rehearse(command.path, self._source.rate_hz)
        try:
            self._loop.order(command).add_done_callback(reply)
        except PoreloopError as error:
            refusal: Future[str] = Future()
            refusal.set_exception(error)
            reply(refusal)


def _candidate_search(plan: Plan) -> "CandidateSearch | None":
    if plan.settings.proteins is None:
        return None
    from poreloop.daemon.candidates import CandidateSearch

    return CandidateSearch(plan.settings.proteins)

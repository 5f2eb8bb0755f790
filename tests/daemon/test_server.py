import json
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

import msgspec
import pytest
import zmq
from daemon.in_process import Bench
from engine.toys import DepthClassifier
from hypothesis import given, settings
from hypothesis import strategies as st

from poreloop.daemon.control import ControlSocket, parse_command
from poreloop.daemon.server import Server
from poreloop.daemon.settings import Network
from poreloop.errors import PoreloopError
from poreloop.records import JournalEntry, VoltageChange
from poreloop.wire.client import Client
from poreloop.wire.keys import load_key
from poreloop.wire.messages import Stop


def test_a_reply_that_is_made_while_the_server_closes_still_arrives():
    server, asked, frames = Server(Network()), threading.Event(), Future()
    server.serve(lambda command: (asked.set(), frames)[1])
    with ThreadPoolExecutor() as pool:
        reply = pool.submit(Client(server.address(server.control_port)).ask, Stop(), 60)
        assert asked.wait(60)
        threading.Timer(0.1, frames.set_result, [[b'{"ok": true}']]).start()
        server.close()
    assert reply.result().ok


def test_only_the_holder_of_the_key_is_answered():
    control = ControlSocket("127.0.0.1")
    control.serve(lambda command: pytest.fail("served"))
    public, secret = zmq.curve_keypair()
    with zmq.Context() as context, context.socket(zmq.REQ) as other_user:
        other_user.linger, other_user.curve_serverkey = 0, load_key().public.encode()
        other_user.curve_publickey, other_user.curve_secretkey = public, secret
        with other_user.get_monitor_socket(zmq.EVENT_HANDSHAKE_FAILED_AUTH) as refusals:
            other_user.connect(control.address(control.control_port))
            assert refusals.poll(60_000)
            other_user.disable_monitor()
    control.close()


def test_a_control_socket_that_cannot_answer_is_refused(monkeypatch):
    monkeypatch.setattr(ControlSocket, "_check_key", lambda self: 1 / 0)
    with pytest.raises(PoreloopError, match="no voltage is applied"):
        Server(Network())


_SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=8)
_VALUES = st.recursive(_SCALARS | st.just("deep"), st.lists, max_leaves=4)
_FIELDS = {"bias": "mv", "gain": "mv_per_pa", "keep": "labels", "note": "text", "eject": "", "zero": "", "arm": ""}


@st.composite
def requests(draw):
    """A command with any value in its field, and perhaps some bytes replaced."""
    name = draw(st.sampled_from(list(_FIELDS)))
    request = json.dumps({"command": name} | ({_FIELDS[name]: draw(_VALUES)} if _FIELDS[name] else {})).encode()
    at, damage = draw(st.integers(0, 200)), draw(st.binary(max_size=3))
    return request[:at] + damage + request[at + len(damage) :] if at < len(request) else request


@settings(max_examples=60)
@given(st.lists(requests(), max_size=12))
def test_any_request_is_carried_out_inside_the_limits_or_refused_in_words(sent):
    bench = Bench(DepthClassifier())
    for request in sent:
        with suppress(PoreloopError):
            bench.loop.obey(parse_command(request))
        bench.play(0.001)
    assert all(abs(change.mv) <= 200 for change in bench.all(VoltageChange))
    journal = msgspec.json.encode(bench.entries)
    assert len(msgspec.json.decode(journal, type=list[JournalEntry])) == len(bench.entries)


@pytest.mark.parametrize(
    "sent",
    [b"[" * 60_000, b'{"labels":' * 6000, b'{"command":"bias","mv":' + b"9" * 60_000 + b"}", b" " * 70_000],
    ids=["deep list", "deep object", "long number", "too long"],
)
def test_an_outsize_request_is_refused(sent):
    with pytest.raises(PoreloopError):
        parse_command(sent)

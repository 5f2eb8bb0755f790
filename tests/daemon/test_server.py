import threading
from concurrent.futures import Future, ThreadPoolExecutor

from poreloop.daemon.server import Server
from poreloop.daemon.settings import Network
from poreloop.wire.client import Client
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

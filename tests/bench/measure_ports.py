"""How fast a server in a session is through its port's URL."""

from harness.port_server import BLOCK
from harness.ports import Visitor, open_port, start_server

from .timing import elapsed_ms, percentile

MEGABYTES = 300


def measure(bench):
    with bench.stack() as stack, stack.connect() as client:
        session = client.create()
        with Visitor(
            stack.gateway, open_port(stack.http, session.name, start_server(session))["url"]
        ) as visitor:

            def download():
                with visitor.stream("GET", f"/megabytes?{MEGABYTES}") as reply:
                    assert sum(map(len, reply.iter_raw())) == MEGABYTES * len(BLOCK)

            def upload():
                reply = visitor.put("/sink", content=iter([BLOCK] * MEGABYTES))
                assert int(reply.headers["received"]) == MEGABYTES * len(BLOCK)

            def echo():
                """With a mask of zeros, which spares both ends' Python from masking."""
                frame = b"\x82\xff" + len(BLOCK).to_bytes(8, "big") + bytes(4) + BLOCK
                with visitor.dial() as connection, connection.makefile("rb") as replies:
                    head = f"GET /socket HTTP/1.1\r\nHost: {visitor.host}\r\nSec-WebSocket-Key: key\r\n"
                    connection.sendall(f"{head}Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n".encode())
                    while replies.readline().strip():
                        pass
                    for _ in range(MEGABYTES // 2):
                        connection.sendall(frame)
                        assert replies.read(len(frame) - 4).endswith(BLOCK)

            for name, move in {"download": download, "upload": upload, "WebSocket echo": echo}.items():
                speed = MEGABYTES * 1000 / elapsed_ms(move)
                bench.record(f"{name} through a port", speed, "MB/s", higher_is_better=True, at_least=50)
            times_ms = [elapsed_ms(lambda: visitor.get("/sink").raise_for_status()) for _ in range(300)]
            bench.record("small request through a port, p50", percentile(times_ms, 50), "ms")

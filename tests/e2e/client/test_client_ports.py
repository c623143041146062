import httpx
import kernelgate
import pytest

SERVER = """
import http.server, threading
server = http.server.ThreadingHTTPServer(("localhost", 8000), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever, daemon=True).start()
"""


def test_opening_listing_and_revoking_a_port(stack):
    with kernelgate.Client(stack.url, stack.token) as client, client.session() as session:
        session.write_file("hello.txt", "hello")
        session.run(SERVER)
        port = session.open_port(8000, expires_in_s=600)
        assert port.url not in repr(port)
        (listed,) = session.ports()
        assert (listed["id"], listed["port"], listed["expires_at"] - listed["created_at"]) == (
            port.id,
            8000,
            600_000,
        )
        with httpx.Client(**port.http_options) as http:
            assert http.get("/hello.txt").text == "hello"
            session.revoke_port(port)
            assert http.get("/hello.txt").status_code == 404
        with pytest.raises(kernelgate.NotFound):
            session.revoke_port(port.id)

"""Programs, through the Python client."""

import asyncio

import pytest
from kernelgate import AsyncClient, BadRequest, Client, ConnectionFailed


def test_a_program_gives_its_verdict_and_files(client):
    result = client.run(
        "import sys; open('out', 'wb').write(open('a/b', 'rb').read()[::-1]); print(input()); sys.exit(open('c').read())",
        stdin="hello\n",
        files={"a/b": b"\0\xff", "c": "é"},
        fetch=["out"],
    )
    assert (result.status, result.exit_code, result.ok) == ("exited", 1, False)
    assert (result.stdout, result.stderr, result.files) == ("hello\n", "é\n", {"out": b"\xff\0"})
    assert client.run({"command": "echo $((6 * 7))"}).stdout == "42\n"
    stopped = client.run("while True: pass", timeout_s=0.2)
    assert (stopped.status, stopped.exit_code, stopped.ok) == ("timeout", None, False)


def test_cases_and_maps_keep_their_order(client):
    double = "print(2 * int(input()))"
    assert [result.stdout for result in client.run_cases(double, ["1", "2"])] == ["2\n", "4\n"]
    programs = [
        "import time; time.sleep(0.3); print(input())",
        *({"code": double, "stdin": n} for n in "123"),
    ]
    assert [result.stdout for result in client.map(programs, stdin="slow")] == ["slow\n", "2\n", "4\n", "6\n"]
    graded = client.map_cases([(double, ["1", "x"]), (double, []), (double, ["3"])], concurrency=2)
    assert [[result.ok for result in results] for results in graded] == [[True, False], [], [True]]


def test_the_asyncio_client_has_the_same(stack):
    async def main():
        async with AsyncClient(stack.url, stack.token) as client:
            return [
                await client.run("print(0)"),
                *await client.run_cases("print(input())", ["1"]),
                *(await client.map_cases([("print(input())", ["2"])]))[0],
                *await client.map(f"print({n})" for n in range(3, 200)),
            ]

    assert [int(result.stdout) for result in asyncio.run(main())] == list(range(200))


def test_closing_the_client_ends_its_map(stack):
    async def main():
        client = AsyncClient(stack.url, stack.token, reconnect_timeout_s=1000)
        sleepers = asyncio.create_task(client.map(["import time; time.sleep(1000)"]))
        await client.sessions()
        await client.close()
        await sleepers

    with pytest.raises(ConnectionFailed):
        asyncio.run(main())


def test_mistakes_are_reported(client):
    with pytest.raises(BadRequest, match="timeout_s"):
        client.map(["1", {"code": "1", "timeout_s": -1}])
    with pytest.raises(BadRequest, match="list of strings"):
        client.run_cases("1", "abc")
    with pytest.raises(BadRequest, match="not one program"):
        client.map("print(1)")
    with pytest.raises(ValueError, match="concurrency"):
        client.map(["1"], concurrency=0)
    with pytest.warns(UserWarning, match="Did you mean timeout_s"):
        client.run("1", timeout=1)


def test_a_map_outlasts_a_gateways_restart_and_a_rate_limit(stack):
    gateway = stack.add_gateway({"auth.requests_per_s": 20, "auth.request_burst": 2})
    token = stack.make_token("mapper")["token"]

    async def main():
        def programs():
            yield from ("print(0)", "print(1)", "print(2)", "print(3)")
            gateway.kill()
            asyncio.get_running_loop().call_later(0.2, gateway.start)
            yield "print(4)"

        async with AsyncClient(gateway.url, token) as client:
            return await client.map(programs(), concurrency=3)

    assert [int(result.stdout) for result in asyncio.run(main())] == list(range(5))
    gateway.kill()
    with Client(gateway.url, token, reconnect_timeout_s=1000) as client, pytest.raises(ConnectionFailed):
        client.map(["1"])

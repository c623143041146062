"""A short visit to each native part of a sandbox, for a build or a host that the other tests do not run on."""


def take_tour(server, tier):
    """`server` is a Stack or any other Endpoint, whose sessions must get that tier."""
    client = server.connect()
    session = client.create(history=2)
    assert session.info["sandbox"] == tier

    plot = session.run("import pandas; pandas.Series([1, 2]).plot(); print('é', int(input()) * 7)", ["6"])
    assert plot.stdout.endswith("é 42\n") and "image/png" in plot.displays[0]["data"], plot.error
    session.value("import math, multiprocessing, os; x = 1")
    session.value("with multiprocessing.Pool(1) as pool: assert pool.map(math.isqrt, [9]) == [3]")
    assert session.run("x = 2; os.abort()").done["variables"] == "rolled_back"
    session.value("x = 3")
    session.request("rewind")
    assert session.value("x") == "1"

    [copy] = session.request("fork", live=tier == "bubblewrap")["sessions"]
    assert client.attach(copy).value("x") == "1"
    session.request("pause")
    session.request("resume")
    assert session.value("x") == "1"

    def post(path, **fields):
        return server.http.post(path, json=fields).raise_for_status().json()

    command = "touch note && chmod 600 note && stat -c %a note"
    assert post(f"/v1/sessions/{session.name}/exec", command=command)["stdout"] == "600\n"
    assert post("/v1/run", code="print(int(input()) * 7)", stdin="6")["results"][0]["stdout"] == "42\n"
    for name in (session.name, copy):
        client.request("close", session=name)

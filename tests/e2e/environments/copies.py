"""What holds for a live copy in any environment."""


def check_live_copy(client, session):
    session.value("import sys; rows = (n for n in range(9)); _ = open('bulk', 'w').write('x' * 5_000_000)")
    reply = session.request("fork", live=True)
    assert reply["exact"], reply
    copy, python = client.attach(reply["session"]), session.value("sys.executable, sys.version")
    session.request("close")
    assert (copy.value("next(rows)"), copy.value("sys.executable, sys.version")) == ("0", python)
    child = client.create(parent=copy.name)
    copy.request("restart")
    for member in copy, child:
        assert member.value("import sys; sys.executable, sys.version") == python
        assert member.value("len(open('bulk').read())") == "5000000"
    copy.request("close")

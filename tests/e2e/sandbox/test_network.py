"""A session's network, against hosts that exist only in the test's own namespaces."""

import os
import sys
from pathlib import Path

import pytest
from harness import KERNEL_PYTHON, wait_until
from harness.environments import offline_index

pytestmark = pytest.mark.full

DIAL = "import socket; socket.create_connection(({!r}, {}), 30).recv(99).decode()"


@pytest.fixture(scope="module")
def stack(start_module_stack):
    stack = start_module_stack(workers=0)
    namespaces = ["unshare", "--map-user=1000", "--map-group=1000", "--keep-caps", "--net", "--mount"]
    settings = {
        "sandbox.network": True,
        "sandbox.network_allow": ["10.8.0.0/16", "127.0.0.1:7001"],
        "launcher.preload": [],
        "environments.foreign.python": KERNEL_PYTHON,
    }
    stack.add_worker(
        settings,
        prefix=[*namespaces, sys.executable, Path(__file__).with_name("network_world.py"), stack.folder],
        env=offline_index(),
    )
    stack.gateway.wait_until_ready()
    return stack


@pytest.fixture
def online(client):
    session = client.create(network=True)
    yield session
    session.request("close")


def test_public_hosts_are_reached_by_address_and_by_name(online):
    assert online.value(DIAL.format("203.0.113.10", 7000)) == "'203.0.113.10'"
    assert online.value(DIAL.format("public.test", 7000)) == "'203.0.113.10'"


def test_listed_private_addresses_are_reached(online):
    assert online.value(DIAL.format("10.8.0.1", 7000)) == "'10.8.0.1'"
    assert online.value(DIAL.format("127.0.0.1", 7001)) == "'127.0.0.1'"


def test_other_private_addresses_and_the_host_are_not(online, attempt):
    pastas = ["169.254.77.1", "169.254.77.3"]
    for address in ["10.9.0.1", "192.168.9.1", "169.254.9.9", "::ffff:10.9.0.1", "198.51.100.2", *pastas]:
        assert attempt(online, DIAL.format(address, 7000)) == "ECONNREFUSED", address
    for address in ["127.0.0.1", "0.0.0.0"]:
        assert attempt(online, DIAL.format(address, 7000)) == "ECONNREFUSED", address


def test_the_rules_cannot_be_changed_or_bypassed_from_inside(online, attempt):
    assert "not permitted" in online.run("!PATH=$PATH:/sbin nft flush ruleset 2>&1").stdout
    assert attempt(online, "import socket; socket.socket(type=socket.SOCK_RAW, proto=6)") == "EPERM"
    bound = "s = socket.socket(); s.settimeout(30); s.setsockopt(1, socket.SO_BINDTODEVICE, socket.if_nameindex()[-1][1].encode())"
    assert attempt(online, bound + "; s.connect(('10.9.0.1', 7000))") == "ECONNREFUSED"


def test_a_session_that_did_not_ask_has_no_network(session, attempt):
    assert attempt(session, DIAL.format("203.0.113.10", 7000)) == "ENETUNREACH"


def test_a_foreign_pythons_session_has_the_same_network(client, attempt):
    session = client.create(network=True, environment="foreign")
    assert session.value(DIAL.format("public.test", 7000)) == "'203.0.113.10'"
    assert attempt(session, DIAL.format("10.9.0.1", 7000)) == "ECONNREFUSED"
    session.request("close")


def test_a_copy_keeps_the_network_and_its_rules_once_its_original_has_gone(client, attempt):
    original = client.create(network=True)
    reply = original.request("fork", live=True)
    # Run by root, this worker is root by another name. bubblewrap then covers parts of /proc, and Linux will not
    # mount a new one, which would show them.
    assert "/proc" in reply["reason"] if os.geteuid() == 0 else reply["exact"]
    original.request("close")
    copy = client.attach(reply["session"])
    assert copy.value(DIAL.format("public.test", 7000)) == "'203.0.113.10'"
    assert attempt(copy, DIAL.format("10.9.0.1", 7000)) == "ECONNREFUSED"
    copy.request("close")


def test_pasta_ends_with_its_session(stack, client, find):
    def pastas():
        return find(stack.worker, lambda process: process.name().startswith(("pasta", "passt")))

    session = client.create(network=True)
    session.value("1")
    assert pastas()
    session.request("close")
    wait_until(lambda: not pastas(), "pasta to end")

"""Live copies trust one another, and reach nothing else, even with every capability that they can get."""

import json
import socket

import pytest
from e2e.fork.steps import BULK, GENERATOR, close, fork, live_copy, on_disk
from harness import public_folder
from harness.ports import start_server

# It runs in the original. Joining a copy's namespaces gives what a copy that kept its capabilities would have.
WITH_CAPABILITIES = """
import ctypes, errno, fcntl, glob, json, os, socket, struct
libc = ctypes.CDLL(None, use_errno=True)

def call(number, *arguments):
    if libc.syscall(number, *arguments) < 0:
        raise OSError(ctypes.get_errno(), '')

def clone(flags):
    pid = libc.syscall(NUMBERS['clone'], flags | 17, 0, 0, 0, 0)
    if pid == 0:
        os._exit(0)
    if pid < 0:
        raise OSError(ctypes.get_errno(), '')

def status_of(pid):
    return dict(line.split(':', 1) for line in open(f'/proc/{pid}/status'))

def attempt(code):
    try:
        return eval(code)
    except OSError as error:
        return errno.errorcode[error.errno]

def filters_in_sight():
    found = {attempt(f"status_of({pid})['Seccomp'].strip()") for pid in os.listdir('/proc') if pid.isdigit()}
    return sorted(found - {'ENOENT', 'ESRCH'})

def in_copy(attempts):
    [init] = [pid for pid in os.listdir('/proc') if pid.isdigit() and attempt(f'status_of({pid})["NSpid"].split()[1:]') == ['1']]
    reading, writing = os.pipe()
    if os.fork() == 0:
        try:
            call(NUMBERS['setns'], os.pidfd_open(int(init)), 0x10000000 | 0x20000 | 0x20000000 | 0x8000000)
            if os.fork() == 0:
                os.write(writing, json.dumps({code: attempt(code) for code in attempts}).encode())
        finally:
            os._exit(0)
    os.close(writing)
    print(open(reading).read())

NUMBERS = {'x86_64': {'clone': 56, 'setns': 308, 'unshare': 272}, 'aarch64': {'clone': 220, 'setns': 268, 'unshare': 97}}[os.uname().machine]
"""


@pytest.fixture(scope="module")
def host():
    """A folder of the host's, with one part that sessions may mount to read."""
    folder = public_folder()
    (folder / "shown").mkdir(mode=0o777)
    (folder / "shown/data").write_text("mounted")
    (folder / "secret").write_text("the host's")
    for path in folder.rglob("*"):
        path.chmod(0o777)
    yield folder
    for name in "shown/data", "secret":
        (folder / name).unlink()
    (folder / "shown").rmdir()
    folder.rmdir()


@pytest.fixture(scope="module")
def stack(start_module_stack, host):
    return start_module_stack({"sandbox.mounts": [str(host / "shown")]})


def test_a_copy_that_keeps_its_capabilities_reaches_nothing_else(stack, client, host):
    other = stack.connect(stack.make_token("other")["token"]).create()
    other.value("open('others-file', 'w').write('theirs')")
    others_port = start_server(other, 8123)
    [others_file] = on_disk(stack.worker, "volumes/*/home/others-file")
    mounts = [{"host_path": str(host / "shown"), "path": path} for path in ("/mnt/shown", "/home/user/shown")]
    session = client.create(mounts=mounts)
    session.value(f"{BULK}\n{WITH_CAPABILITIES}")
    copy = live_copy(session)
    assert (
        copy.value("int(status_of('self')['CapPrm'], 16), int(status_of('self')['CapBnd'], 16)") == "(0, 0)"
    )
    copy.value("open('copys-file', 'w').write('copy')")

    with socket.create_server(("127.0.0.1", 0)) as hosts_server:
        expected = {
            # It does have them, and it is in the copy.
            "int(status_of('self')['CapEff'], 16) >> 21 & 1": 1,
            "open('/home/user/copys-file').read()": "copy",
            "open('/home/user/shown/data').read()": "mounted",
            # Files.
            f"open('{host}/secret').read()": "ENOENT",
            f"open('{others_file}').read()": "ENOENT",
            f"open('/proc/1/root{host}/secret').read()": "ENOENT",
            "open('/home/user/shown/../secret').read()": "ENOENT",
            f"glob.glob('/proc/*/root/home/user/others-file') + glob.glob('/proc/*/fd/*{host}/secret')": [],
            "open('/home/user/shown/data', 'w')": "EROFS",
            "open('/mnt/shown/data', 'w')": "EROFS",
            "open('/opt/kernelgate/runtime/planted', 'w')": "EROFS",
            "[os.statvfs(path).f_flag & os.ST_RDONLY for path in ('/proc/1/exe', '/usr', '/etc')]": [1, 1, 1],
            # Nothing in sight is free of the filter.
            "filters_in_sight()": ["2"],
            # Mounts and namespaces. The numbers are open_tree, fsopen, mount_setattr and open_tree_attr.
            "libc.umount2(b'/home/user', 2) and errno.errorcode[ctypes.get_errno()]": "EPERM",
            "call(428, -100, b'/mnt/shown', 1)": "EPERM",
            "call(430, b'tmpfs', 0)": "EPERM",
            "call(442, -100, b'/mnt/shown', 0, struct.pack('4Q', 0, 1, 0, 0), 32)": "EPERM",
            "call(467, -100, b'/mnt/shown', 1, None, 0)": "ENOSYS",
            "os.chroot('/tmp')": "EPERM",
            "call(NUMBERS['unshare'], 0x40000000)": "EPERM",
            **{f"clone({1 << bit})": "EPERM" for bit in (17, 25, 26, 27, 28, 29, 30)},
            "fcntl.ioctl(os.open('/proc/self/ns/net', 0), 0xB701)": "EPERM",  # Its owner is out of reach.
            "socket.sethostname('changed')": "EPERM",
            # The network.
            "socket.socket(socket.AF_INET, socket.SOCK_RAW, 1)": "EPERM",
            "fcntl.ioctl(socket.socket(), 0x8914, struct.pack('16sH22x', b'lo', 0))": "EPERM",
            f"socket.create_connection({hosts_server.getsockname()})": "ECONNREFUSED",
            f"socket.create_connection(('127.0.0.1', {others_port}))": "ECONNREFUSED",
        }
        outcome = session.run(f"in_copy({list(expected)})")
    assert json.loads(outcome.stdout) == expected, outcome.stderr
    close(session, copy, other)


def test_a_process_that_the_worker_starts_in_a_copy_has_the_familys_network(stack, client):
    session = client.create()
    copy = live_copy(session)
    look = {"command": "readlink /proc/self/ns/net /proc/self/ns/uts; grep CapPrm /proc/self/status"}
    seen = {
        stack.http.post(f"/v1/sessions/{s.name}/exec", json=look).json()["stdout"] for s in (session, copy)
    }
    assert len(seen) == 1 and "net:[" in min(seen)
    close(session, copy)


def test_a_token_for_one_session_never_runs_code_among_relatives(stack):
    owner = stack.connect(stack.make_token("owner")["token"])

    def guest_of(session, scopes=("execute", "watch")):
        return stack.connect(stack.make_token("owner", scopes, session=session.name)["token"])

    session = owner.create()
    session.value(GENERATOR)
    copy = live_copy(session)
    for member in session, copy:
        refusal = guest_of(member).refusal("execute", session=member.name, code="1")
        assert refusal["code"] == "forbidden" and "live copies" in refusal["message"]
    guest = stack.make_token("owner", session=copy.name)["token"]
    assert (
        stack.http_as(guest).post(f"/v1/sessions/{copy.name}/ports", json={"port": 8000}).status_code == 403
    )
    assert guest_of(copy, ["watch"]).request("variables", session=copy.name)

    # Parted from the others, it takes a guest; and then has no live copies.
    copy.request("pause")
    assert guest_of(copy).attach(copy.name).value("1") == "1"
    reply, _ = fork(copy, live=True)
    assert reply["exact"] is False and "token" in reply["reason"]

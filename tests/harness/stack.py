"""Redis, gateways and workers as separate processes, each of which a test can break."""

import contextlib
import os
import secrets
import shutil
import socket

import httpx
import redis

from .client import Client
from .process import (
    BINARY,
    KERNEL_PYTHON,
    TIMEOUT_S,
    Process,
    public_folder,
    remove_folder,
    setting_flags,
    wait_until,
)

# Past its limit on idle connections, httpx may close one that another thread has just been given.
HTTP_OPTIONS = {"timeout": TIMEOUT_S, "trust_env": False, "limits": httpx.Limits(max_connections=None)}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Redis(Process):
    """On a Unix socket, or with `tcp` on a loopback port. KG_REDIS_SERVER names another program, such as Valkey."""

    def __init__(self, folder, *options, tcp=False, password=None):
        self.folder = folder
        folder.mkdir(exist_ok=True)
        self.socket_path = folder / "redis.sock"
        self.port = free_port() if tcp else 0
        credentials = f":{password}@" if password else ""
        self.url = f"redis://{credentials}127.0.0.1:{self.port}" if tcp else f"unix://{self.socket_path}"
        self.db = redis.Redis(
            unix_socket_path=str(self.socket_path), password=password, retry=None, protocol=2
        )
        program = os.environ.get("KG_REDIS_SERVER", "redis-server")
        command = [program, "--dir", folder, "--bind", "127.0.0.1", "--port", self.port, "--save", ""]
        command += ["--unixsocket", self.socket_path, "--unixsocketperm", "777"]
        command += ["--requirepass", password] if password else []
        super().__init__([*command, *options], folder / "redis.log")

    def start(self):
        super().start().wait_for_log(r"(?i)ready to accept connections")
        return self


class Endpoint:
    """What clients need of a gateway: `url`, `token`, `http` and `connect()`."""

    _open = ()

    def serve_at(self, url, token):
        self.url, self.token = url, token
        self._open = []
        self.http = self.http_as(token)

    def http_as(self, token):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._open.append(httpx.Client(base_url=self.url, headers=headers, verify=False, **HTTP_OPTIONS))
        return self._open[-1]

    def connect(self, token=None, **options):
        self._open.append(Client(self.url, token or self.token, **options))
        return self._open[-1]

    def make_token(self, user, scopes=("execute", "watch", "answer", "approve"), **fields):
        """Returns {id, token}."""
        return (
            self.http.post("/v1/tokens", json={"user": user, "scopes": scopes, **fields})
            .raise_for_status()
            .json()
        )

    def wait_until_ready(self):
        wait_until(lambda: self.http.get("/readyz").status_code == 200, "/readyz")

    def close_clients(self):
        for client in self._open:
            client.close()


class Server(Process, Endpoint):
    """A process that clients talk to. They are closed with it."""

    def close(self):
        try:
            super().close()
        finally:
            self.close_clients()


class Gateway(Server):
    """Keeps its port when it is started again. While it is down, connections are refused."""

    def __init__(self, stack, name, settings, binary=None, **options):
        self._binary, self._settings = binary or stack.binary, settings
        self.port = 0
        super().__init__([], stack.folder / f"{name}.log", **options)

    def start(self):
        with socket.create_server(("127.0.0.1", self.port), backlog=4096) as listener:
            if self.port == 0:
                self.port = listener.getsockname()[1]
                self.serve_at(f"http://127.0.0.1:{self.port}", self._settings.get("auth.token"))
            flags = ["--listen", f"fd:{listener.fileno()}", *setting_flags(self._settings)]
            self.command = [str(self._binary), "gateway", *flags]
            self._options["pass_fds"] = [listener.fileno()]
            super().start()
        self.wait_for_log("gateway ready")
        return self


class Worker(Process):
    def __init__(self, stack, name, settings, prefix=(), binary=None, **options):
        """`prefix` is a command to run it under."""
        self.name = name
        self.state_dir = stack.make_folder(name, options.get("user"))
        flags = ["--name", name, "--state-dir", self.state_dir, *setting_flags(settings)]
        super().__init__(
            [*prefix, binary or stack.binary, "worker", *flags], stack.folder / f"{name}.log", **options
        )

    def start(self):
        super().start().wait_for_log("worker ready")
        return self


class Stack:
    """
    `settings` go to every part. `redis` is a started Redis, or the options of a new one. `user` starts the services
    as that user, which only root can do. `url`, `http`, `connect` and `make_token` are the first gateway's.
    `add_worker` and `add_gateway` take a `binary` of their own, for a cluster of mixed versions.
    """

    def __init__(self, settings=None, *, gateways=1, workers=1, redis=(), user=None, binary=BINARY):
        self.folder = public_folder()
        self.gateways, self.workers = [], []
        self._user = user
        self.binary = shutil.copy(binary, self.folder) if user else binary
        self.redis = redis if isinstance(redis, Redis) else Redis(self.folder / "redis", *redis).start()
        self.store_dir = self.folder / "store"
        if user:
            self.make_folder("store", user)
        self.settings = {
            "redis.url": self.redis.url,
            "auth.token": secrets.token_hex(16),
            "python.path": KERNEL_PYTHON,
            "store.url": f"file://{self.store_dir}",
            "worker.heartbeat_timeout_s": 30,
            **(settings or {}),
        }
        try:
            for _ in range(workers):
                self.add_worker()
            for _ in range(gateways):
                self.add_gateway()
            if workers:
                for gateway in self.gateways:
                    gateway.wait_until_ready()
        except BaseException:
            self.close()
            raise

    def make_folder(self, name, user=None):
        folder = self.folder / name
        folder.mkdir(exist_ok=True)
        if user:
            shutil.chown(folder, user)
        return folder

    def add_gateway(self, settings=None, **options):
        name = f"gateway{len(self.gateways) + 1}"
        self.gateways.append(
            Gateway(self, name, self.settings | (settings or {}), **{"user": self._user} | options)
        )
        return self.gateways[-1].start()

    def add_worker(self, settings=None, **options):
        name = f"worker{len(self.workers) + 1}"
        self.workers.append(
            Worker(self, name, self.settings | (settings or {}), **{"user": self._user} | options)
        )
        return self.workers[-1].start()

    gateway = property(lambda self: self.gateways[0])
    worker = property(lambda self: self.workers[0])
    url = property(lambda self: self.gateway.url)
    token = property(lambda self: self.gateway.token)
    http = property(lambda self: self.gateway.http)
    connect = property(lambda self: self.gateway.connect)
    http_as = property(lambda self: self.gateway.http_as)
    make_token = property(lambda self: self.gateway.make_token)
    processes = property(lambda self: [*self.workers, *self.gateways, self.redis])

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        """Ends everything, and fails if a part had crashed."""
        with contextlib.ExitStack() as steps:  # They run last to first, even after one has failed.
            steps.callback(remove_folder, self.folder)
            for process in reversed(self.processes):
                steps.callback(process.close)

"""The cluster: each part in a network namespace of its own, joined by a bridge in ours."""

import os
import secrets
import shutil
import subprocess
from pathlib import Path

import httpx
from harness import BINARY, KERNEL_PYTHON, Process, wait_until
from harness.process import setting_flags

from .disks import Disk, Store

SUBNET = "10.77.0"
HEARTBEAT_TIMEOUT_S = 2
CHECKPOINT_INTERVAL_S = 3


def _run(command, **options):
    subprocess.run(command, shell=isinstance(command, str), check=True, text=True, **options)


class Host(Process):
    def __init__(self, folder, name, number, command, ready_line):
        self.name, self.address, self._ready_line = name, f"{SUBNET}.{number}", ready_line
        # The namespace lasts as long as this process, which ends when its input does.
        self._holder = subprocess.Popen(["unshare", "--net", "cat"], stdin=subprocess.PIPE)
        namespace = f"/proc/{self._holder.pid}/ns/net"
        wait_until(lambda: os.readlink(namespace) != os.readlink("/proc/self/ns/net"), "the namespace")
        self._enter = ["nsenter", f"--net={namespace}"]
        _run(f"ip link add {name} up master switch type veth peer name eth0 netns {self._holder.pid}")
        set_up = f"link set lo up\naddress add {self.address}/24 dev eth0\nlink set eth0 up\n"
        _run([*self._enter, "ip", "-batch", "-"], input=set_up)
        super().__init__([*self._enter, *command], folder / f"{name}.log")

    def wait_until_ready(self):
        self.wait_for_log(self._ready_line)

    def cut_off(self, peers):
        """Silently drops what passes between this host and those addresses."""
        chains = "".join(
            f"chain {hook} {{ type filter hook {hook} priority 0; ip {end} {{ {', '.join(peers)} }} drop; }}\n"
            for hook, end in (("input", "saddr"), ("output", "daddr"))
        )
        _run([*self._enter, "nft", "-f", "-"], input=f"table ip cut {{\n{chains}}}\n")

    def rejoin(self):
        _run([*self._enter, "nft", "flush", "ruleset"])


class Cluster:
    """Call it only inside network and mount namespaces made for the run."""

    def __init__(self, folder):
        _run(
            f"ip link set lo up && ip link add switch up type bridge && ip address add {SUBNET}.1/24 dev switch"
        )
        self.token = secrets.token_hex(16)
        self.shared = folder / "shared"
        self.shared.mkdir()
        self.shared.chmod(0o777)
        shutil.copy(Path(__file__).with_name("cells.py"), self.shared)
        self.store = Store(folder / "store")
        self.fault_log = (folder / "faults.log").open("w", buffering=1)
        flags = setting_flags(
            {
                "redis.url": f"redis://{SUBNET}.2:6379",
                "redis.timeout_s": 1,
                "bus.request_timeout_s": 2,
                "auth.token": self.token,
                "gateway.listen": "0.0.0.0:8787",
                "python.path": KERNEL_PYTHON,
                "launcher.preload": [],
                "sandbox.mounts": [f"{self.shared}:rw"],
                "store.url": f"file://{self.store.folder}",
                "store.checkpoint_interval_s": CHECKPOINT_INTERVAL_S,
                "worker.drain_timeout_s": 0.5,
                "worker.heartbeat_timeout_s": HEARTBEAT_TIMEOUT_S,
            }
        )
        redis = [
            "redis-server",
            "--dir",
            # On a slow disk Redis puts off writes that it has confirmed, and a kill then loses events.
            Disk(folder / "redis").path,
            "--protected-mode",
            "no",
            "--appendonly",
            "yes",
            "--save",
            "",
        ]
        self.redis = Host(folder, "redis", 2, redis, "(?i)ready to accept")
        self.gateways = [
            Host(folder, f"gateway{n}", 10 + n, [BINARY, "gateway", *flags], "gateway ready") for n in (1, 2)
        ]
        self.workers = [
            Host(
                folder,
                name,
                20 + n,
                [BINARY, "worker", "--name", name, "--state-dir", folder / name, *flags],
                "worker ready",
            )
            for n, name in enumerate(("worker1", "worker2", "worker3"))
        ]
        for worker in self.workers:
            worker.disk = Disk(folder / worker.name)
        self.hosts = [self.redis, *self.gateways, *self.workers]
        self.parts = {"store": self.store} | {host.name: host for host in self.hosts}
        self.urls = [f"http://{gateway.address}:8787" for gateway in self.gateways]

    def start(self):
        self.redis.start().wait_until_ready()
        for host in self.hosts[1:]:
            host.start()
        for host in self.hosts[1:]:
            host.wait_until_ready()
        for url in self.urls:
            wait_until(lambda url=url: httpx.get(f"{url}/readyz", trust_env=False).is_success, "/readyz")

"""The peer: Jupyter Server with ipykernel, with its rate limits off."""

import secrets
import shutil

import httpx
from harness import Process, public_folder, wait_until
from harness.stack import Endpoint, free_port


class JupyterServer(Process, Endpoint):
    def __init__(self, python, lab):
        self.folder = public_folder()
        port, token = free_port(), secrets.token_hex(16)
        command = [python, "-m", "jupyterlab" if lab else "jupyter_server", "--allow-root", "--no-browser"]
        command += ["--ip=127.0.0.1", f"--port={port}", f"--IdentityProvider.token={token}"]
        command += [
            f"--ServerApp.root_dir={self.folder}",
            "--ZMQChannelsWebsocketConnection.limit_rate=False",
        ]
        if lab:
            command += ["--LabApp.news_url=None", "--LabApp.extension_manager=readonly"]
            command += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
        env = {"HOME": str(self.folder), "PATH": f"{python.parent}:/usr/bin:/bin"}
        super().__init__(command, self.folder / "jupyter.log", env=env)
        self.serve_at(f"http://127.0.0.1:{port}", token)

    def _answers(self):
        assert self.running, self.log
        try:
            return self.http.get("/api/status").is_success
        except httpx.TransportError:
            return False

    def __enter__(self):
        self.start()
        wait_until(self._answers, "Jupyter Server")
        return self

    def __exit__(self, *_):
        self.discard()
        self.close_clients()
        shutil.rmtree(self.folder, ignore_errors=True)

"""A real `serve` on loopback, with one token, for the suites that go over HTTP."""

import asyncio
import re
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import httpx

from reasoning_memory._server.tokens import TokenFile


class Server:
    """It serves `runs.db` in the folder, and logs to `server.log` there."""

    def __init__(self, folder, embedder):
        self._folder, self._embedder = folder, embedder
        self.token = TokenFile(folder / "tokens.json").add("bench", "write", str(folder / "runs.db"))

    @asynccontextmanager
    async def running(self):
        """Gives the process. It can be started again afterwards."""
        command = [Path(sys.executable).with_name("reasoning-memory"), "serve", "--port", "0"]
        command += ["--tokens", self._folder / "tokens.json", "--embedder", self._embedder]
        with (self._folder / "server.log").open("a") as log:
            process = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE, stderr=log)
        try:
            self.address = re.search(r"http://[\d.:]+", (await process.stdout.readline()).decode())[0]
            yield process
        finally:
            if process.returncode is None:
                process.terminate()
            await process.wait()

    def client(self):
        """Plain HTTP, which never tries again, so that no error is hidden."""
        headers = {"Authorization": f"Bearer {self.token}"}
        return httpx.AsyncClient(base_url=self.address, headers=headers, timeout=120, trust_env=False, verify=False)

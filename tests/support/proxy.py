"""Stands in front of a test server and plays its outages."""

import asyncio
from contextlib import suppress
from urllib.parse import urlsplit


class Proxy:
    def __init__(self, url, tls=None):
        self._target, self._tls = urlsplit(url), tls
        self._clients = []
        self._dead = {}
        self._tasks = []
        self._awaiting_reply = set()
        #: How often the server has answered after a client had spoken.
        self.round_trips = 0
        self.away = False
        #: The next reply that holds these bytes is lost, and its connection with it.
        self.lose_reply = None

    async def __aenter__(self):
        self._listener = await asyncio.start_server(self._serve, "127.0.0.1", 0, ssl=self._tls)
        port = self._listener.sockets[0].getsockname()[1]
        self.url = self._target._replace(netloc=f"{self._target.netloc.rpartition('@')[0]}@127.0.0.1:{port}").geturl()
        return self

    async def __aexit__(self, *exc_info):
        self._listener.close()
        self.go_away()
        await asyncio.gather(*self._tasks)

    @property
    def connections(self):
        return len(self._clients)

    def go_away(self):
        self.away = True
        for client in self._clients:
            client.transport.abort()

    def kill_connections(self, seconds_to_fail):
        """Each open connection swallows what it is next sent, and is reset that much later, or with None never."""
        self._dead = dict.fromkeys(self._clients, seconds_to_fail)

    async def _serve(self, from_client, client):
        self._tasks.append(asyncio.current_task())
        if self.away:
            client.transport.abort()
            return
        self._clients.append(client)
        from_server, server = await asyncio.open_connection(self._target.hostname, self._target.port)
        await asyncio.gather(self._pass_on(from_client, server, client), self._pass_on(from_server, client, client))

    def _count(self, client, is_reply):
        if not is_reply:
            self._awaiting_reply.add(client)
        elif client in self._awaiting_reply:
            self._awaiting_reply.remove(client)
            self.round_trips += 1

    async def _pass_on(self, reader, writer, client):
        with suppress(ConnectionError):
            while data := await reader.read(65536):
                self._count(client, is_reply=writer is client)
                if writer is client and self.lose_reply and self.lose_reply in data:
                    self.lose_reply = None
                    client.transport.abort()
                elif client not in self._dead:
                    writer.write(data)
                elif (seconds := self._dead[client]) is not None:
                    asyncio.get_running_loop().call_later(seconds, client.transport.abort)
        writer.close()

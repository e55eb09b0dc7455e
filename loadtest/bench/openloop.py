"""Sends reviews on a schedule, whether or not earlier ones have been answered."""

import asyncio
import json
import re
import time
from dataclasses import dataclass

from client import Json
from servers import Server

Stream = tuple[asyncio.StreamReader, asyncio.StreamWriter]


async def read_message(reader: asyncio.StreamReader) -> tuple[bytes, bytes]:
    """An HTTP/1.1 message's head, in lower case, and its body."""
    head = (await reader.readuntil(b"\r\n\r\n")).lower()
    length = re.search(rb"content-length: *(\d+)", head)
    return head, await reader.readexactly(int(length[1]) if length else 0)


def message(first_line: str, body: bytes) -> bytes:
    head = f"{first_line}\r\nhost: 127.0.0.1\r\ncontent-type: application/json\r\n"
    return f"{head}content-length: {len(body)}\r\n\r\n".encode() + body


@dataclass(frozen=True)
class Call:
    due: float
    ended: float
    answer: Json | None

    @property
    def seconds(self) -> float:
        return self.ended - self.due


class Caller:
    """Opens a connection whenever none is idle, as the API server does."""

    def __init__(self, server: Server, timeout: int) -> None:
        self.server, self.timeout = server, timeout
        self.idle: list[Stream] = []

    async def _connection(self) -> Stream:
        while self.idle:
            reader, writer = self.idle.pop()
            if not reader.at_eof():
                return reader, writer
            writer.transport.abort()
        port, trust = self.server.port, self.server.trust
        return await asyncio.open_connection("127.0.0.1", port, ssl=trust)

    async def _call(self, request: bytes, due: float) -> Call:
        answer, writer = None, None
        try:
            # Past the deadline, to tell a late answer from none.
            async with asyncio.timeout(self.timeout * 3):
                reader, writer = await self._connection()
                writer.write(request)
                head, body = await read_message(reader)
            if head.startswith(b"http/1.1 200"):
                answer = json.loads(body)["response"]
            if b"connection: close" not in head:
                self.idle.append((reader, writer))
                writer = None
        except (OSError, EOFError):
            pass
        if writer:
            writer.transport.abort()
        return Call(due, time.monotonic(), answer)

    async def arrive(self, review: bytes, rate: float, seconds: int) -> list[Call]:
        line = f"POST {self.server.path}?timeout={self.timeout}s HTTP/1.1"
        request, start, calls = message(line, review), time.monotonic(), []
        for serial in range(round(rate * seconds)):
            due = start + serial / rate
            await asyncio.sleep(due - time.monotonic())
            calls.append(asyncio.create_task(self._call(request, due)))
        done = await asyncio.gather(*calls)
        while self.idle:
            self.idle.pop()[1].transport.abort()
        return done

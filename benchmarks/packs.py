"""Which files a tool really downloaded, read from the packs that crossed the link."""

import io
from dataclasses import replace

from dulwich.protocol import Protocol


class Recorder:
    """A host's `intercept` that keeps each answer to a fetch, and passes it on to another."""

    def __init__(self, intercept):
        self._intercept = intercept
        self._bodies = []

    def __call__(self, request, answer):
        def record():
            response = answer()
            self._bodies.append(response.read())
            return replace(response, body=self._bodies[-1])

        return self._intercept(request, record if b"want " in request.body else answer)

    def take_blobs(self, repository):
        """The ids of the blobs that were sent since the last call."""
        blobs = []
        while self._bodies:
            if pack := b"".join(_pack_data(self._bodies.pop())):
                path = repository.path / "recorded.pack"
                repository.git("index-pack", "--stdin", "--fix-thin", path, input=pack)
                listing = repository.git("verify-pack", "--verbose", path).splitlines()
                sent = int.from_bytes(pack[8:12])  # After those come the bases that --fix-thin added.
                blobs += [line.split()[0] for line in listing[:sent] if " blob " in line]
                path.unlink()
                path.with_suffix(".idx").unlink()
        return blobs


def _pack_data(body):
    protocol = Protocol(io.BytesIO(body).read, None)
    while not protocol.eof():
        line = protocol.read_pkt_line()
        if line and line.startswith(b"\x01"):  # The side band that carries the pack.
            yield line[1:]

"""The simulated link between a tool and the Git host."""

import threading
import time
from dataclasses import replace

REQUEST_SECONDS = 0.040
CONNECTION_SECONDS = 0.080
BITS_A_SECOND = 50_000_000

_OVERSLEEP = 0.001  # A sleep ends late. The next chunk makes up for it, or the link would run slow.


class Link:
    """A host's `intercept`. All connections, and both directions, share its bandwidth."""

    def __init__(self):
        self._lock = threading.Lock()
        self._free_at = 0.0

    def __call__(self, request, answer):
        time.sleep(REQUEST_SECONDS + CONNECTION_SECONDS * request.new_connection)
        self._carry(request.body[: request.received])
        response = answer()
        if isinstance(response.body, bytes):
            return replace(response, body=self._carry(response.body))
        return replace(response, body=map(self._carry, response.body))

    def _carry(self, chunk):
        with self._lock:
            start = max(self._free_at, time.monotonic() - _OVERSLEEP)
            self._free_at = arrival = start + len(chunk) * 8 / BITS_A_SECOND
        time.sleep(max(0, arrival - time.monotonic()))
        return chunk

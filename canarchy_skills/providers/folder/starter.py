"""Where the built-in skills are kept.

`starter/` has today's editions. Their pins are digests, so an edition that is replaced moves, unchanged, to
`earlier_starter/RELEASE/`. That release is its snapshot id. Only a pin leads there: no name or search does.
"""

from __future__ import annotations

from pathlib import Path

_PACKAGE = Path(__file__).parents[2]

CURRENT = _PACKAGE / "starter"
EARLIER_EDITIONS = {
    "sha256:9c7cec328513b43166ecbad9919f5d56357e1da214361f64db972297f4242000": "0.1.0",
    "sha256:1cd4d4872e526100f3b00352112e05f3de8b5415d8d3fdac1541ecf59c536815": "0.2.0",
}
"""The snapshot id of each replaced edition, by its pin's revision."""


def folder_of(snapshot_id: str) -> Path:
    """Returns the folder that holds a snapshot of the starter skills."""
    if snapshot_id in EARLIER_EDITIONS.values():
        return (_PACKAGE / "earlier_starter" / snapshot_id).resolve()
    return CURRENT.resolve()

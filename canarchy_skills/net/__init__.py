"""HTTP, credentials and certificates.

A back end is given a `network.Network`, and asks it for an `origin.OriginClient` to make one source's requests.
That client's `access` decides which of the user's `credentials` go with each, by the origin's `trust`. It counts what
arrives with a `meter`, and sends through the one client in `http`, which uses `tls`. `refusals` explains a failure.
"""

"""HTTP, credentials and certificates.

A back end is given a `network.Network`, and asks it for an `origin.OriginClient` to make one source's requests.
That client's `access` chooses among the user's `credentials`, within what `trust` allows. It counts what arrives with a
`meter`, and sends through the one client in `http`, which uses `tls`. `refusals` explains a failed request.
"""

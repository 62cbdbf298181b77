"""HTTP, logins, certificates and the user's Git settings.

A back end is given a `network.Network`, and asks it for an `origin.OriginClient` to make one source's requests.
Its `access` has the origin's secrets, which `credentials` finds in `tokens`, `netrc` and `credential_programs`.
It counts what arrives with a `meter`, and sends through the one client in `http`, which uses `proxies` and `tls`.
`refusals` explains what goes wrong, and `downloads` gets a source that is one file.
"""

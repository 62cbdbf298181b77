"""Git repositories, read with no `git` executable and no clone.

`backend` is what the library sees. It asks a repository for `objects`, and keeps the ones that it uses. That is
either `local`, on this machine, or `remote`, on a host. `remote` chooses what to ask for, `protocol` sends it over
one of the `transports`, and `pack` reads the answers. `index` reads which files a work tree tracks.
"""

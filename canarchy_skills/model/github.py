"""GitHub's hosts, and what each of them serves."""

HOST = "github.com"
ORIGIN = f"https://{HOST}"
API = "api.github.com"
CODELOAD = "codeload.github.com"
GIST = "gist.github.com"
OBJECTS = "objects.githubusercontent.com"
RAW = "raw.githubusercontent.com"

PAGE_HOSTS = (HOST, f"www.{HOST}")
LOGIN_HOSTS = (RAW, CODELOAD, API)
"""These serve a private repository's files and archives, for the login of `HOST`."""
REPOSITORY_PREFIXES = {
    RAW: "",
    CODELOAD: "",
    API: "/repos",
    "raw.github.com": "",
    "ssh.github.com": "",
    "media.githubusercontent.com": "/media",
}
"""The other hosts that serve the repositories of `HOST`, and what each puts before `/OWNER/REPO`."""

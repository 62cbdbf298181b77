"""What a user types to name a skill, parsed once. docs/reference/references.md has the grammar."""

import os
import re
from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import SplitResult, unquote, urlsplit

from canarchy_skills.model.address import GITHUB_GIST, redact
from canarchy_skills.model.errors import (
    AmbiguousName,
    AmbiguousRevision,
    Code,
    OfflineError,
    SkillError,
    UnknownRevision,
)
from canarchy_skills.model.paths import join, marketplace_folder, slug
from canarchy_skills.model.revision import Revision, is_range
from canarchy_skills.model.source import (
    ARCHIVES,
    MANIFESTS,
    REPOSITORY,
    STARTER,
    Source,
    escape,
    file_path,
    host_and_port,
    on_disk,
    unescape,
)
from canarchy_skills.references.web import on_web, read_query

PROVIDER_NAME = r"[A-Za-z0-9][\w-]+"

_LONGEST = 8192
_MOST_CHOICES_SHOWN = 10
_UNPRINTABLE = "[\x00-\x1f\x7f\ud800-\udfff]"
_USER_AT_HOST = r"[^@/:\s]+@(?!sha256:)[^/:\s]+"
_HOST_WITH_A_DOT = r"[^@/:\s.]+\.[^@/:\s]+"
# An alias from the user's SSH or Git config looks like a provider, so its path must end in `.git`.
_ALIAS = rf"(?!github:|gitlab:){PROVIDER_NAME}(?=:[^:#@]+\.git/?(?:[#@]|$))"


class AgentFolders(NamedTuple):
    """Where a source may keep its build of a skill for each of some agents."""

    by_agent: tuple[tuple[str, tuple[str, ...]], ...]
    """Each agent's name, with its folders, the likeliest first."""
    shared: str
    """The folder of the build for any agent."""


class Reference(NamedTuple):
    """A skill in a source, in a provider, or (with neither) in any active provider."""

    text: str
    source: Source | None = None
    provider: str | None = None
    skill: str | None = None
    rev: Revision | None = None
    tail: str | None = None
    """`REV/PATH` from a browser's address. Only the host's refs can tell where the one ends."""
    plugin: str | None = None
    """The name that `--plugin` gave. `skill` is then the folder to look in."""
    agents: AgentFolders | None = None
    """Those that the skill is for, which choose among its builds."""


class _Parts(NamedTuple):
    """The pieces of `ADDRESS[#SKILL][@REV]`, not yet checked."""

    address: str
    skill: str | None = None
    rev: str | None = None


def format_reference(address: str, subpath: str | None, rev: Revision | str | None = None) -> str:
    """Returns the reference to a skill in a source. With a full revision, this is its pin."""
    text = address
    if subpath:
        text += f"#{escape(subpath)}"
    if rev:
        text += f"@{rev}"
    return text


def parse(
    text: str, *, skill: str | None = None, plugin: str | None = None, rev: str | None = None, base: str = ""
) -> Reference:
    """Reads a reference. `skill`, `plugin` and `rev` are the flags of those names; local paths count from `base`."""
    text = text.strip()
    everything = text + (skill or "") + (plugin or "") + (rev or "")
    if not text:
        raise _invalid_error("The reference is empty.")
    if len(everything) > _LONGEST or _has_control_character(everything + unquote(text)):
        raise _invalid_error(f"The reference has a control character, or more than {_LONGEST:,} characters.")
    if "://" in everything[len(text) :]:  # Read as a path, its password would escape `redact`.
        raise _invalid_error("--skill, --plugin and --rev take no address.", "Give the address as the reference.")
    ref = _read_any_form(text, base)._replace(text=redact(text))
    ref = _without_marketplace_file(ref)
    if skill and plugin:
        raise _invalid_error("--skill and --plugin each name the thing to fetch.", "Leave one of them out.")
    if skill:
        ref = _with_skill_flag(ref, skill)
    if plugin is not None:
        ref = _with_plugin_flag(ref, plugin)
    if rev:
        ref = _with_rev_flag(ref, rev)
    _check_stays_inside(ref.skill)
    ref = ref._replace(skill=(ref.skill or "").strip("/") or None)
    if ref.rev:
        ref = ref._replace(rev=Revision.parse(ref.rev.text))
    _check_stays_inside(ref.tail)
    if ref.source:
        return ref._replace(source=at_revision(ref.source, ref.rev))
    if not ref.skill and not ref.plugin:
        raise _invalid_error(f"{ref.text} names no skill.")
    return ref


def parse_plugins(texts: Sequence[str], plugins: Sequence[str]) -> list[Reference]:
    """Returns a reference to each of these plugins, for a command that was given one source among `texts`."""
    if len(texts) != 1:
        raise _invalid_error("--plugin goes with one source.", "Name the one source that has the plugin.")
    return [parse(texts[0], plugin=plugin) for plugin in plugins]


def at_revision(source: Source, rev: Revision | None) -> Source:
    """Returns the source as it is read at `rev`: with a Git revision, a folder is a repository."""
    if not rev:
        return source
    if source.kind == "git":
        if rev.kind == "digest":
            hint = f"Pass --sha256 {rev.text.partition(':')[2]} in place of the @."
            raise _invalid_error(f"{source.address} is a Git repository, so a digest is not a revision of it.", hint)
        return source
    if rev.kind == "digest":
        return source
    if source.kind == "folder" and source.path:
        return source._replace(kind="git")
    raise _invalid_error(f"{source.address} has no commits, so it has no revision {rev}.", f"Leave out @{rev}.")


def in_terms_of(ref: Reference, error: SkillError) -> SkillError:
    """Returns the error with `ref` named in an offline miss, and in what it offers for a wrong revision."""
    if isinstance(error, UnknownRevision) and ref.text.endswith(f"@{ref.rev}"):
        return error.amended(hint=error.suggesting(ref.text.removesuffix(str(ref.rev)) + error.other))
    if isinstance(error, OfflineError):
        return error.amended(f"The cache does not have {ref.text}, and we are offline.")
    if isinstance(error, AmbiguousRevision) and ref.skill and not ref.tail:
        return error.amended(
            detail={"choices": [f"{_before_skill(ref)}{escape(ref.skill)}@{rev}" for rev in error.revisions]}
        )
    return error


def _before_skill(ref: Reference) -> str:
    if ref.source:
        return f"{ref.source.address}#"
    return f"{ref.provider}:" if ref.provider else ""


def ambiguous_error(word: str, choices: list[str]) -> SkillError:
    lines = ["Name one of them:", *choices[:_MOST_CHOICES_SHOWN]]
    if len(choices) > _MOST_CHOICES_SHOWN:
        lines.append(f"and {len(choices) - _MOST_CHOICES_SHOWN} more")
    return AmbiguousName(f"{word} could mean {len(choices)} skills.", "\n  ".join(lines), choices)


def _has_control_character(text: str) -> bool:
    return not text.isprintable() and bool(re.search(_UNPRINTABLE, text))  # The pattern is slow to compile.


def _read_any_form(text: str, base: str) -> Reference:
    """Tries each form of reference in turn. A rule returns None for text that is not of its form."""
    return (
        _local_path(text, base)
        or _url(text)
        or _ssh_shorthand(text)
        or _url_without_scheme(text)
        or _github_shorthand(text)
        or _starter(text)
        or _name(text)
    )


def _local_path(text: str, base: str) -> Reference | None:
    """`./PATH`, `/PATH`, `~/PATH`, `C:/PATH`, or the name of an archive or a manifest."""
    if not re.match(r"[./~\\]|[A-Za-z]:[/\\]", text) and not _is_file_name(_head(text), base):
        return None
    exists = os.path.lexists(_absolute(text, base))  # Then it is meant as typed, whatever `@` and `#` it has.
    parts = _Parts(escape(text)) if exists else _split(text)
    path = _absolute(unescape(parts.address), base)
    skill = parts.skill
    if path.lower().endswith(MANIFESTS) and not os.path.isdir(path):
        path, skill = os.path.split(path)
    return Reference(text, on_disk(path), skill=skill, rev=_revision(parts.rev))


def _url(text: str) -> Reference | None:
    """`[KIND+]SCHEME://HOST/PATH[#SKILL][@REV]`"""
    match = re.fullmatch(r"(?:(git|archive|catalog)\+)?([\w+]+://[^/?#]*)(.*)", text)
    if not match:
        return None
    forced_kind, origin, rest = match.groups()
    parts = _split(rest)  # Apart from the origin, where an `@` ends the credentials.
    url = _split_url(origin + parts.address)
    if url.scheme in ("file", "ssh", "git"):
        read_query(url.query)
    if url.scheme == "file":
        source = _file_source(url)
    elif url.scheme in ("ssh", "git"):
        source = _ssh_or_git_source(url)
    elif url.scheme in ("https", "http"):
        return _web_reference(text, url, forced_kind, parts)
    else:
        raise _invalid_error(f"{url.scheme}:// addresses are not supported.", "Use https, http, ssh, git or file.")
    return Reference(text, source, skill=parts.skill, rev=_revision(parts.rev))


def _ssh_shorthand(text: str) -> Reference | None:
    """`[USER@]HOST:PATH[#SKILL][@REV]`, as scp writes it."""
    match = re.match(f"(?:{_USER_AT_HOST}|{_HOST_WITH_A_DOT}|{_ALIAS}):", text)
    if not match:
        return None
    host = re.sub(r"^git\+(?=git@)", "", match[0])  # pip writes `git+` before any repository's address.
    parts = _split(text[match.end() :])
    path = parts.address.rstrip("/")
    looks_like_an_option = re.search(r"(^|@)-", host)  # ssh would obey it.
    if not path or looks_like_an_option:
        raise _invalid_error(f"{text} is not an SSH address.", "Write it as git@HOST:GROUP/REPO.git.")
    return Reference(text, Source("git", host + path), skill=parts.skill, rev=_revision(parts.rev))


def _url_without_scheme(text: str) -> Reference | None:
    """`HOST/PATH`. It cannot be `OWNER/REPO`, as no GitHub account has a dot in its name."""
    if not re.match(r"[\w-]+(\.[\w-]+)+/", text):
        return None
    return _url(f"https://{text}")


def _github_shorthand(text: str) -> Reference | None:
    """`[github:]OWNER/REPO[:SKILL][@REV]`, where `#` or `/` may stand for the `:`."""
    match = re.fullmatch(rf"(?:github:)?{REPOSITORY}(?:(?:/?[:#]|/)(.*)|@(.*))?", text)
    if not match:
        return None
    repository, skill_and_rev, rev = match.groups()
    source = Source("git", f"github:{repository}")
    if rev and re.fullmatch(r"[^#]+#[^#]+", rev):  # `npx skills` reads this as OWNER/REPO@SKILL#REV.
        skill, _, rev = rev.partition("#")
        raise _invalid_error(f"{text} has its revision after a #.", f"Write {repository}:{skill}@{rev}.")
    if rev and " " in rev and not is_range(Revision.of(rev)):  # And this as a skill's title.
        raise _invalid_error(f"{rev!r} is not a revision.", f"For a skill, write {repository}:{slug(rev)}.")
    if not skill_and_rev:
        return Reference(text, source, rev=_revision(rev))
    skill, rev = _split_rev(skill_and_rev)
    return Reference(text, source, skill=unquote(skill), rev=_revision(rev))


def _starter(text: str) -> Reference | None:
    """`builtin:starter[#SKILL][@REV]`"""
    if _head(text) != STARTER:
        return None
    parts = _split(text)
    return Reference(text, Source("folder", STARTER), skill=parts.skill, rev=_revision(parts.rev))


def _name(text: str) -> Reference:
    """`[PROVIDER:]NAME[@REV]`, which is what any other text must be."""
    if match := re.match(rf"({PROVIDER_NAME}):", text):
        skill, rev = _split_rev(text[match.end() :])
        return Reference(text, provider=match[1].lower(), skill=unquote(skill), rev=_revision(rev))
    skill, rev = _split_rev(text)
    first_word = skill.partition(" ")[0]
    if ":" in first_word:
        raise _invalid_error(f"{redact(text)} is not a reference.")
    return Reference(text, skill=unquote(skill), rev=_revision(rev))


def _is_file_name(text: str, base: str) -> bool:
    """Whether text with no `./` before it names an archive or a manifest on this machine."""
    if ":" in text or not text.lower().endswith(ARCHIVES + MANIFESTS):
        return False
    # OWNER/REPO/PATH may end in a skill's own file, and so may an address typed without its https://.
    may_be_remote = text.count("/") > 1 and text.lower().endswith((".md", *MANIFESTS))
    return not may_be_remote or os.path.lexists(os.path.join(base, text))


def _absolute(path: str, base: str) -> str:
    return os.path.abspath(os.path.join(base, os.path.expanduser(path)))


def _split_url(address: str) -> SplitResult:
    try:
        url = urlsplit(address)
        _ = url.port  # Reading it checks it.
    except ValueError:
        # The text stays out of the message: what is malformed here is often a password.
        hint = "Check the host and the port."
        if address.startswith("ssh://"):
            hint = "Put a slash after the host, not a colon: ssh://git@HOST/GROUP/REPO.git."
        elif "@" in address:
            hint = "In the password, write / as %2F, # as %23 and ? as %3F."
        raise _invalid_error("The address is malformed.", hint) from None
    return url


def _valid_host(url: SplitResult) -> str:
    """Returns the host and port in lower case, or raises if they could be no host's."""
    host = host_and_port(url).lower()
    if not url.hostname or not re.fullmatch(r"[\w\[][\w.:\[\]-]*", host) or url.netloc.startswith("-"):
        raise _invalid_error("The address has no valid host.")
    return host


def _file_source(url: SplitResult) -> Source:
    """Returns the archive or catalog at a `file://` address. Anything else there is a repository."""
    if url.netloc not in ("", "localhost"):
        raise _invalid_error("A file address cannot have a host.", "Use three slashes, as in file:///srv/skills.git.")
    address = f"file://{url.path.rstrip('/')}"
    source = on_disk(os.path.abspath(file_path(address)))
    return source if source.kind in ("archive", "catalog") else Source("git", address)


def _ssh_or_git_source(url: SplitResult) -> Source:
    host = _valid_host(url)
    user = f"{url.username}@" if url.username and url.scheme == "ssh" else ""
    return Source("git", f"{url.scheme}://{user}{host}{url.path.rstrip('/')}")


def _web_reference(text: str, url: SplitResult, forced_kind: str | None, parts: _Parts) -> Reference:
    _valid_host(url)
    # A page's anchor is one word, so anything more after the `#` is a skill's place in a source.
    names_a_source = parts.skill is not None and (bool(parts.rev) or parts.skill == "." or "/" in parts.skill)
    source, tail, skill, rev, folder = on_web(url, forced_kind, names_a_source=names_a_source)
    if folder:
        return Reference(text, source, skill=join(folder, parts.skill or ""), rev=_revision(parts.rev))
    if tail:  # It has the revision and the path, so an `@` is a part of those, and a `#` is the page's anchor.
        if parts.rev:
            tail += f"@{unquote(parts.rev)}"
        return Reference(text, source, tail=tail)
    has_front_page_anchor = source.kind == "git" and ("tab=" in url.query or parts.skill == "readme")
    if url.hostname == GITHUB_GIST and (parts.skill or "").startswith("file-"):
        has_front_page_anchor = True
    has_anchor = (skill and not names_a_source) or (has_front_page_anchor and not parts.rev)
    skill = _either(skill, None if has_anchor else parts.skill)
    return Reference(text, source, skill=skill, rev=_revision(_either(rev, parts.rev)))


def _either(in_address: str | None, after_it: str | None) -> str | None:
    """Returns the skill or the revision, which may be given in a page's address or after it."""
    if in_address and after_it and in_address != after_it:
        raise _invalid_error(f"The address says {in_address}, and is followed by {after_it}.", "Leave one of them out.")
    return in_address or after_it


def _split(text: str) -> _Parts:
    address, has_fragment, fragment = text.partition("#")
    if has_fragment:
        skill, rev = _split_rev(fragment)
        if rev is None:
            _refuse_revision_before_skill(address, skill)
        return _Parts(address, unquote(skill), rev)
    # A file has no revisions, so an `@` is then a part of its address, as in /pkg@1.0/skill.tgz.
    is_file = address.lower().endswith((*ARCHIVES, ".json")) and ".git@" not in address
    if is_file or "?" in address:
        return _Parts(address)
    address, rev = _split_rev(address)
    return _Parts(address, rev=rev)


def _refuse_revision_before_skill(address: str, skill: str) -> None:
    """Raises for `REPO.git@REV#SKILL`, and for the `#subdirectory=PATH` that pip and uv write there."""
    _, _, rev = address.partition(".git@")
    if rev and "?" not in rev and not rev.lower().endswith((*ARCHIVES, ".json")):
        ending = f".git#{skill.removeprefix('subdirectory=')}@{rev}"
        raise _invalid_error("The revision comes after the skill.", f"End the address in {ending}.")


def _split_rev(text: str) -> tuple[str, str | None]:
    """Cuts at the first `@` that does not begin a path part, as that of `/@scope` does."""
    match = re.search(r"(?<=[^/\\])@", text)
    if not match:
        return text, None
    return text[: match.start()], text[match.end() :]


def _head(text: str) -> str:
    """Returns what comes before any `#SKILL` or `@REV`."""
    head, _ = _split_rev(text.partition("#")[0])
    return head


def _revision(text: str | None) -> Revision | None:
    """Returns the revision unchecked. `parse` checks it last, as `--rev` may fill in an empty one."""
    return None if text is None else Revision.of(text)


def _without_marketplace_file(ref: Reference) -> Reference:
    """Returns `ref` or, if it names a marketplace's file, the folder that the paths in that file count from."""
    source = ref.source
    if source and source.kind == "catalog" and source.path:
        folder = marketplace_folder(source.path.replace(os.sep, "/"))
        return ref._replace(source=on_disk(os.path.abspath(folder))) if folder else ref
    if ref.tail:
        return ref._replace(tail=marketplace_folder(ref.tail) or ref.tail)
    folder = marketplace_folder(ref.skill or "")
    if not source or folder is None:
        return ref
    return ref._replace(skill=f"./{folder}" if folder else None)


def _with_skill_flag(ref: Reference, skill: str) -> Reference:
    """Returns `ref` with the skill that `--skill` names. A bare word before that flag is a provider."""
    if not ref.skill or ref.skill == skill:
        return ref._replace(skill=skill)
    if not ref.source and not ref.provider and re.fullmatch(PROVIDER_NAME, ref.skill):
        return ref._replace(provider=ref.skill.lower(), skill=skill)
    hint = "Leave one of them out."
    if ref.source and ref.source.kind == "git" and not ref.rev and ref.text.endswith(f"#{ref.skill}"):
        hint = f"If {ref.skill} is a branch or a tag, write {format_reference(ref.source.address, skill, ref.skill)}."
    raise _invalid_error(f"--skill says {skill}, but {ref.text} says {ref.skill}.", hint)


def _with_plugin_flag(ref: Reference, plugin: str) -> Reference:
    """Returns `ref` with the plugin that `--plugin` names. A bare word before that flag is a provider."""
    # Claude Code writes NAME@MARKETPLACE, and here the reference says which marketplace is meant.
    name = plugin.partition("@")[0].strip()
    if not name:
        raise _invalid_error("--plugin is empty.", "Give a plugin's name after --plugin.")
    if ref.source or not ref.skill:
        return ref._replace(plugin=name)
    if not ref.provider and re.fullmatch(PROVIDER_NAME, ref.skill):
        return ref._replace(provider=ref.skill.lower(), skill=None, plugin=name)
    raise _invalid_error(f"--plugin says {name}, but {ref.text} says {ref.skill}.", "Leave one of them out.")


def _with_rev_flag(ref: Reference, rev: str) -> Reference:
    """Returns `ref` at the revision that `--rev` names, unless it names another itself."""
    revision = Revision.of(rev)
    written = ref.rev.text if ref.rev else ref.tail
    if written and rev != written and revision != ref.rev:
        raise _invalid_error(f"--rev says {rev}, but {ref.text} says {written}.", "Leave one of them out.")
    return ref._replace(rev=revision)


def _check_stays_inside(path: str | None) -> None:
    if path and ".." in re.split(r"[/\\]", path):
        raise SkillError(Code.UNSAFE, f"The path {path} leaves its source.", "Name a folder inside the source.")


def _invalid_error(message: str, hint: str = "") -> SkillError:
    forms = "Try NAME, PROVIDER:NAME, OWNER/REPO:NAME, https://host/repo.git#NAME@REV or ./FOLDER."
    return SkillError(Code.INVALID_ARGUMENTS, message, hint or forms)

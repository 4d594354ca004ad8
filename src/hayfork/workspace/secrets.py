"""What counts as a secret file, for the agents' tools and `ask` alike.

A file is secret by its name, or by its text unless it is source code. In any other file, only the
body of a private key is secret. Paths are absolute, with slashes.
"""

import contextlib
import os
import re
from collections.abc import Iterable

from hayfork.syntax.languages import CODE, PROSE, language_of

HIDDEN = "[secret]"
# Files of secrets are small, so only their start is judged.
JUDGED_CHARACTERS = 16 << 10

_COPY = (
    r"(?:[._-](?:bak|backup|old|orig|save|local|dev|development|prod|production|staging|test)|~)"
)
_DATA = r"(?:\.(?:json|ya?ml|toml|ini|cfg|conf|properties|xml|csv|txt))"
_NAME = re.compile(
    r"/(?:\.env(?:rc|[._-][^/]*)?|env(?=\.)|id_(?:rsa|dsa|ecdsa|ed25519)(?:_sk)?|[._]netrc"
    r"|\.(?:npmrc|yarnrc\.yml|pypirc|pgpass|my\.cnf|htpasswd|s3cfg|boto|dockercfg|dev\.vars)"
    r"|[^/]*\.(?:env|pem|key|ppk|p8|p12|pfx|jks|keystore|tfstate(?:\.\d+)?|tfvars(?:\.json)?)"
    r"|[^/]*\.har(?:\.(?:json|txt))?"  # a browser's record of requests, with cookies and tokens
    rf"|(?:[^/]*[._-])?(?:secrets|credentials|kubeconfig){_COPY}?{_DATA}?"
    rf"|\.?secrets/(?:[^/]*{_DATA}|(?-i:[a-z][\w-]*))|secret{_DATA}|[^/]*_accessKeys\.csv"
    r"|(?:\.[^/]*/|\.)(?:(?:[^/]*[._-])?(?:secret|password|token|key)s?(?:\.txt)?|mcp[\w-]*\.json)"
    r"|\.(?:ssh|gnupg)/.*|\.(?:aws|kube|docker)/config(?:\.json)?|\.claude/settings\.local\.json"
    r"|\.aws/(?:sso|cli|login)/cache/.*|\.azure/(?:accessTokens|msal_\w+|service_principal\w*)\.\w+"
    r"|gcloud/(?:legacy_credentials/.*|(?:access_tokens|credentials)\.db)"
    r"|\.[\w-]+_history|\.z?history|\.histfile|fish_history|\.\w+/shell[-_]snapshots/[^/]*"
    rf"){_COPY}*\Z",
    re.IGNORECASE,
)
_TEMPLATE = re.compile(
    r"(?i)(?:\A|[._-])(?:example|sample|template|tmpl|tpl|dist|schema)(?:\.\w+)?\Z|\.pub\Z"
)
# Workflows, translations, screens, scripts and manifests may be named after secrets.
_ABOUT_SECRETS = re.compile(
    r"/(?:\.(?:github|gitea|forgejo)/(?:workflows|actions/[^/]+)/\w[^/]*\.ya?ml|layout/\w+\.xml"
    r"|(?:locales?|i18n|translations)/(?:[\w-]+/)?[\w.-]+\.(?:json|ya?ml)|kustomization\.yaml"
    r"|(?:bin|scripts)/[a-z]+-secrets|(?:package|tsconfig)\.json|(?:Cargo|pyproject)\.toml|pom\.xml"
    r"|(?:CMakeLists|requirements[\w-]*)\.txt|[^/]*\.(?:html?|erb|ejs|hbs|twig|pot?|feature))\Z"
)
_CHART = re.compile(r"/templates/\w[^/]*\.ya?ml\Z")  # mostly placeholders, so its text decides
# With such a name, a file is secret if it gives a credential a value, or is just one word.
_SUGGESTIVE = re.compile(
    r"(?i)(?:secret|cred|passw|[._-]pass\b|token(?!iz)|(?:\b|_|api)key|auth(?!or))[^/]*\Z"
)
# These are mostly for one machine's settings. They are secret only if they give such a value.
_PERSONAL = re.compile(
    r"(?i)/\.?secrets/|/\.\w+\Z|(?:account|mcp|vault|\b(?:local|env|hosts|pip|rclone)\.)[^/]*\Z"
    r"|/\.(?:git|claude|codex|gemini|cursor|vscode|m2|gradle|config/[^/]+)(?:/[^/]+|\.json)\Z"
)
# Most keys are not credentials, so a short value must have a digit.
_CREDENTIAL = re.compile(
    r"""(?i:(?:secret|passw(?:or)?d|[\W_]pass|token|(?:api|access|secret|private).?key|key_base"""
    r"""|[_-]key(?=\W{1,5}(?:\S{0,20}\d|\S{20})))["']?[ \t]?[:=][ \t]*["']?(?!passwor[dt]\W))"""
    r"""(?![\w./-]{1,200}\.[a-z]{2,4}["']?$)(?=[^\s"']{0,200}[a-z\d])[^\s"'$<{(/][^\s"'(]{7}"""
    r"""|://[^\s:/@]{0,100}:[^\s/@$<{]{1,200}@|://[\w-]{20,200}@|<password>[^\s$<{]"""
    r"""|(?i:authorization["']?: ?["']?(?:basic|bearer) )[\w.+/=-]{16}""",
    re.MULTILINE,
)
# .NET's settings give credentials under names of their own, and inside connection strings.
_APP_SETTINGS = re.compile(rf"(?i)/(?:[^/]*appsettings[^/]*|local\.settings)\.json{_COPY}*\Z")
_GIVEN = r"""(?:"\s*:\s*"|\s?=\s?(?:'|\\")?)(?!\$[{(]|#\{|[{<]|__|%\w+%|@Microsoft\.)"""
_APP_CREDENTIAL = re.compile(
    rf"""(?i)(?:pass(?:word|phrase|wd)?(?<!bypass)|pwd|secret|token|credentials?){_GIVEN}[^\s"';\\]"""
    rf"""|(?:key|[?&]sig){_GIVEN}(?:(?=[^";]{{0,15}}\d)[^";]{{8}}|[^";]{{16}})"""
)
_ONE_WORD = re.compile(r"\s*[^\s{\[<]\S{7,}\s*\Z")
_BLANK, _VARIABLE = r"[ \t]*+(?:#.*|set [-+].*)?\n", r"[ \t]*+(?:export )?[A-Z]\w*=.*\n"
_VARIABLES = re.compile(rf"(?:{_BLANK})*+(?:{_VARIABLE}(?:{_BLANK})*+)++")
_FORMATS = re.compile(
    r'"kind": ?"Secret"|client-key-data: |aws_secret_access_key ?= ?[\w+/]{30}|AGE-SECRET-KEY-1'
    r"|PuTTY-User-Key-File-|PrivateKey ?= ?[\w+/]{43}=|\A# Netscape HTTP Cookie File"
)
_KUBERNETES = re.compile(r"""(?m)^kind: ["']?Secret\b""")
_LITERAL_DATA = re.compile(r"""(?m)^(?:d|stringD)ata:(?:.*\n(?=\s|#))*?.*?\S: +(?!["']?[{$]\{)\S""")
_BASE64 = "[A-Za-z0-9+/=]"
# The group is the key itself. Code that only mentions the header has no long run of base64.
_PRIVATE_KEY = re.compile(
    r"(?s)-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY[A-Z ]{0,9}-----(?:(?!-----).){0,200}?"
    rf"(?<!\\)((?={_BASE64}{{0,64}}\d){_BASE64}{{32}}"
    rf"(?:(?:(?!-----).){{0,16000}}+(?=-----END)|(?:(?:\W|\\[rn]){{0,80}}{_BASE64}{{16,}}+)*+))"
)
_WORD = re.compile(rf"(?<!\\){_BASE64}{{2,}}")
_LONG_WORD = re.compile(rf"{_BASE64}(?<!\\.){_BASE64}{{7,}}")

FileId = tuple[int, int]


def has_secret_name(path: str) -> bool:
    if not _NAME.search(path) or is_template(path) or _ABOUT_SECRETS.search(path):
        return False
    is_dump = "/.env.local." in path  # Symfony's is PHP
    return is_dump or not (is_source(path) or _CHART.search(path))


def is_template(path: str) -> bool:
    """As `.env.example` is. It shows the form of a secret file, with no real values."""
    return bool(_TEMPLATE.search(os.path.basename(path)))


def has_secret_text(path: str, text: str) -> bool:
    """Whether the text makes the whole file a secret."""
    text = text[:JUDGED_CHARACTERS]
    if is_source(path, text) or is_template(path):
        return False
    if _VARIABLES.fullmatch(text + "\n") and _CREDENTIAL.search(text):
        return True
    if language_of(path, text) == "bash":
        return False
    if _FORMATS.search(text) or (private_keys(text) and not path.endswith(".ipynb")):
        return True
    if _CHART.search(path) and _NAME.search(path) and "{{" not in text:
        return True
    if _KUBERNETES.search(text) and _LITERAL_DATA.search(text):
        return True
    if _APP_SETTINGS.search(path) and (_APP_CREDENTIAL.search(text) or _CREDENTIAL.search(text)):
        return True
    if _ABOUT_SECRETS.search(path) or not (_SUGGESTIVE.search(path) or _PERSONAL.search(path)):
        return False
    return bool(_CREDENTIAL.search(text) or (_SUGGESTIVE.search(path) and _ONE_WORD.match(text)))


def secret_files(folders: Iterable[str], named: Iterable[str] = ()) -> set[FileId]:
    """Those with a secret's name, in these folders or named, so that links to them are known."""
    paths = list(named)
    for folder in folders:
        with contextlib.suppress(OSError):
            paths += [f"{folder}/{name}" for name in os.listdir(folder)]
    return {found for path in paths if has_secret_name(path) and (found := file_id(path))}


def file_id(path: str) -> FileId | None:
    with contextlib.suppress(OSError, ValueError):
        if (info := os.stat(path)).st_ino:  # some file systems number no files
            return info.st_dev, info.st_ino
    return None


def private_keys(text: str) -> list[str]:
    return _PRIVATE_KEY.findall(text)


def without_private_keys(text: str) -> str:
    """Lines, quotes and escapes stay, so the text still parses."""
    return _PRIVATE_KEY.sub(lambda key: key[0].replace(key[1], _WORD.sub(HIDDEN, key[1])), text)


def key_like_words(line: str) -> list[str]:
    """Those that could be part of a private key. Ordinary code has few."""
    return [word for word in _LONG_WORD.findall(line) if len(word) >= 24 or not word.isalpha()]


def is_source(path: str, text: str = "") -> bool:
    """A shell script may be only a list of variables, and a `.txt` file anything."""
    language = language_of(path, text)
    return (language in CODE or language in PROSE) and language not in ("bash", "text")

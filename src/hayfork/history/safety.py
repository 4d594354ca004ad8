"""History is untrusted text, and may hold secrets."""

import re

from hayfork.workspace.text import UNSAFE

REDACTED = "[redacted]"

_PLAIN = b"\t\n" + bytes(range(0x20, 0x7F))
_SEQUENCE = (
    r"(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]|\x1b[]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)"
    rf"|\x1b[!-/]?[0-~]|[{UNSAFE}]"
)

_KEY = r"[A-Za-z0-9_-]"
# Not inside a word, though it may follow an escape in quoted JSON or in a URL.
_START = r"(?:(?<![A-Za-z0-9_-])|(?<=\\[nrt])|(?<=%[0-9A-F]{2}))"
_NAMES = ("secret", "pass", "token", "apikey", "_key", "-key", "accountkey", "_pwd")
_PASSWORD = r"(?i:passw(?:or)?d|passphrase|_pass)"
_SECRET = (
    rf"(?:{_PASSWORD}|(?i:secret|token|(?:api|access|account|private|secret)[_-]?key))"
    r"(?i:[_-]?(?:key|base))?"
)
# The stars and backticks are Markdown's.
_IS = r"""(?:\\?["'`]|\*\*)?[ \t]{0,20}(?::=|=>|[:=])(?:\*\*)?[ \t]{0,20}"""
_NAME = _SECRET + _IS
# A word of a shell command, with or without quotes, unless the shell expands it.
_WORD = r"""(?:(?<=["'])(?![$`])[^\n"']{4,200}(?=["'])|(?<!["'])(?![$<{-])[^\s"'`;&|]{4,})"""
_VALUE = r"""(?=[^\s"'`]{0,200}\d)(?![$<{])[^\s"'`()\[\],;&]{7,}+(?![(\[])"""
# Each rule runs only on text that holds one of its hints, which saves compiling most of them.
# The text in a rule's first group is not redacted.
_RULES = (
    (
        ("private key",),
        r"(?s)()-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,9}-----"
        r"(?:(?:(?!-----).){0,16000}+-----END [A-Z ]{0,45}-----|(?:\s+[A-Za-z0-9+/=]{16,})*)",
    ),
    (("sk-",), rf"(){_START}sk-(?={_KEY}*[0-9A-Z]|[a-z]{{20}}|(?:ant|proj)-){_KEY}{{20,}}"),
    (("k_live_", "k_test_", "whsec_"), r"()(?:[sr]k_(?:live|test)|whsec)_[A-Za-z0-9]{16,}"),
    (
        ("ghp_", "gho_", "ghu_", "ghs_", "ghr_", "_pat_", "glpat-"),
        rf"()(?:gh[pousr]_|github_pat_|glpat-|dckr_pat_){_KEY}{{20,}}",
    ),
    (("npm_", "hf_", "gsk_", "xai-"), rf"(){_START}(?:npm_|hf_|gsk_|xai-)[A-Za-z0-9]{{30,}}"),
    (("pypi-age",), rf"()pypi-AgE{_KEY}{{30,}}"),
    (("akia", "asia"), r"()(?:AKIA|ASIA)[A-Z0-9]{16,}"),
    (("aiza", "ya29."), rf"()(?:AIza|ya29\.){_KEY}{{30,}}"),
    (("xox", "xapp-"), r"()(?:xox[abeprs]|xapp)-[A-Za-z0-9-]{10,}"),
    (("hooks.slack.com",), r"(hooks\.slack\.com/services/)[A-Za-z0-9/]{20,}"),
    (("sg.",), rf"(){_START}SG\.{_KEY}{{16,}}\.{_KEY}{{16,}}"),
    (("eyj",), rf"(){_START}eyJ{_KEY}{{8,}}\.{_KEY}{{8,}}\.{_KEY}*"),
    (("://",), r"(://[^\s:/@]{0,100}:)[^\s/]{1,200}(?=@)"),
    (
        ("authorization",),
        r"""((?i:authorization["']?:\s?["']?(?:basic|bearer|token)) )[\w.~+/=-]{8,}""",
    ),
    (("bearer ",), r"((?i:bearer) )[\w.~+/=-]{20,}"),
    (("curl ",), r"""((?<=\s)(?:-u ?|--user[ =])["']?[\w.@-]{1,100}:)(?![$<{])[^\s"'`]{6,}"""),
    (("pwd=",), r"""(;\s?(?i:pwd)=)(?![$<{/])[^\s;"'`]{4,}"""),  # in a connection string
    (("secret_access_key ",), r"((?i:secret_access_key) )[A-Za-z0-9/+]{30,}"),
    (("--",), rf"(--(?:[a-z]{{1,20}}-){{0,3}}{_SECRET} ){_VALUE}"),
    (("--",), rf"""(--(?:[a-z]{{1,20}}-){{0,3}}{_SECRET} ["']){_WORD}"""),
    (("mysql", "mariadb"), rf"""(\b(?:mysql|mariadb)[^\n;&|]{{0,200}}? -p["']?){_WORD}"""),
    (
        ("sshpass", " login "),
        rf"""(\b(?:sshpass|login)(?: [^\n;&|]{{0,200}}?)? -p ?["']?){_WORD}""",
    ),
    (("redis-cli",), rf"""(\bredis-cli[^\n;&|]{{0,200}}? -a ["']?){_WORD}"""),
)
# These are large, and run only on text in which something is given a value.
_ASSIGNMENTS = (
    # A value in quotes, unless it only names a variable. A password may have spaces.
    rf"""({_NAME}\\?["'`])(?![$<{{\[])[^\s"'`]{{6,}}(?=["'`])""",
    rf"""({_PASSWORD}{_IS}\\?["'])(?=\w)[^\n"']{{6,100}}(?=["'])""",
    # NAME=value as in a shell, and elsewhere a value that is not plainly code.
    r"""((?:SECRET|PASSWORD|PASSWD|_PASS|_PWD|TOKEN|_KEY)=["']?)(?![$<{\[]|[\w.]+\()[^\s"'`]{6,}""",
    rf"({_NAME}){_VALUE}",
)


def without_controls(text: str) -> str:
    """Without escape sequences, control characters, and marks that reorder text.

    The text indexes store its output, so its behaviour is part of the store's format.
    """
    unusual = text.encode(errors="surrogatepass").translate(None, _PLAIN)  # quick for long text
    if unusual.decode(errors="surrogatepass").isprintable():
        return text
    return re.sub(_SEQUENCE, "", re.sub(r"\r\n?|[\v\f\x1c-\x1f\x85]", "\n", text))


def one_line(text: str) -> str:
    return re.sub("[\n\t\u2028\u2029]", " ", without_controls(text))


def redacted(text: str) -> str:
    lowered = text.lower()
    for hints, pattern in _RULES:
        if any(hint in lowered for hint in hints):
            text = re.sub(pattern, rf"\1{REDACTED}", text)
    if ("=" in text or ":" in text) and any(name in lowered for name in _NAMES):
        for pattern in _ASSIGNMENTS:
            text = re.sub(pattern, rf"\1{REDACTED}", text)
    return text


def safe(text: str, show_secrets: bool) -> str:
    """Always applied before text is cut, since part of a secret is not recognised as one."""
    return without_controls(text) if show_secrets else redacted(without_controls(text))

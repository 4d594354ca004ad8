"""A conversation as one HTML file, which runs nothing and fetches nothing."""

from html import escape

from markdown_it import MarkdownIt

from hayfork.history import wording
from hayfork.history.records import Conversation, Turn

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_STYLE = """
:root { color-scheme: light dark; --faint: #8882;
  --dim: color-mix(in srgb, currentColor 68%, #0000) }
body { font: 16px/1.55 system-ui, sans-serif; max-width: 50rem; margin: 2rem auto; padding: 0 1rem;
  overflow-wrap: anywhere }
h1 { font-size: 1.6rem; line-height: 1.25 }
dl { display: grid; grid-template-columns: max-content 1fr; gap: .1rem 1rem; font-size: .875rem }
dt, .tools, .speaker, section > h2 { color: var(--dim) }
dd { margin: 0 }
section { border-top: 1px solid var(--faint); margin-top: 1.5rem }
section > h2, .tools { font-size: .875rem; font-weight: normal }
section > h2 a { color: inherit; text-decoration: none }
.speaker { font-size: .75rem; font-weight: 600; letter-spacing: .05em; text-transform: uppercase }
.user { background: #3b82f61c; border-radius: .5rem; padding: .6rem .9rem; margin-bottom: .9rem }
.user p { margin: 0; white-space: pre-wrap }
.assistant, .superseded { padding: 0 .9rem }
.assistant :is(h1, h2, h3), .superseded :is(h1, h2, h3) { font-size: 1.1rem }
.tools { margin: .6rem .9rem }
.speaker + * { margin-top: .1rem }
.abandoned > div, .superseded { opacity: .65 }
code { font: .875em ui-monospace, monospace; background: var(--faint); border-radius: .25rem;
  padding: .1em .3em }
pre { background: var(--faint); border-radius: .5rem; padding: .75rem; overflow-x: auto }
pre code { background: none; padding: 0 }
table { border-collapse: collapse } td, th { border: 1px solid #8886; padding: .25rem .6rem }
"""


def page(conversation: Conversation) -> str:
    # Raw HTML is shown as text. So are images, which would tell their host that the file was
    # opened. Link references are off, or a line that looks like one would be hidden.
    markdown = MarkdownIt("js-default", {"breaks": True}).disable(["image", "reference"])
    heading = escape(wording.heading_of(conversation))
    facts = "".join(
        f"<dt>{escape(name)}</dt><dd>{escape(value)}</dd>"
        for name, value in wording.facts_of(conversation).items()
    )
    turns = "".join(_section(turn, markdown) for turn in conversation.turns)
    return (
        '<!doctype html>\n<html>\n<head>\n<meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        '<meta name="referrer" content="no-referrer">\n'
        f"<title>{heading}</title>\n<style>{_STYLE}</style>\n</head>\n"
        f"<body>\n<h1>{heading}</h1>\n<dl>{facts}</dl>\n{turns}</body>\n</html>\n"
    )


def _section(turn: Turn, markdown: MarkdownIt) -> str:
    anchor = f"turn-{turn.number}"
    parts = [
        f'<section id="{anchor}" class="{"abandoned" * turn.abandoned}">',
        f'<h2><a href="#{anchor}">{escape(wording.label_of(turn))}</a></h2>',
    ]
    for speaker, texts in wording.speeches_of(turn):
        # People do not write Markdown on purpose, and their line breaks matter.
        body = (
            f'<p dir="auto">{escape(texts[0])}</p>'
            if speaker in ("User", "Refused")
            else "".join(map(markdown.render, texts))
        )
        kind = speaker.lower() if speaker in ("User", "Superseded") else "assistant"
        parts.append(
            f'<div class="{kind}"><div class="speaker">{escape(speaker)}</div>{body}</div>'
        )
    if turn.tools:
        parts.append(f'<p class="tools">Tools: {escape(wording.tools_of(turn))}</p>')
    for verb, subjects in wording.actions_of(turn):
        lines = escape("\n".join(subjects))
        parts.append(f'<div class="tools">{verb}:<pre><code>{lines}</code></pre></div>')
    return "\n".join([*parts, "</section>\n"])

"""Hayfork: local search for people and coding agents."""

# ruff: noqa: F403, F405, RUF022

__version__ = "0.3.0"
__all__ = [
    # Grep
    "HayforkError", "IndexBusyError", "IndexReport", "SearchResult", "Searcher", "Status",
    "count_files", "index", "search", "serve", "status", "stop",
    # Navigation
    "Found", "Link", "Reference", "Symbol", "find_callers", "find_definitions", "find_files",
    "find_impact", "find_implementations", "find_references", "outline",
    # An agent's tools
    "Backend", "BackendStatus", "Entry", "IndexingEvent", "Page", "SearchTimeoutError",
    "ServerErrorEvent", "StartupEvent",
    # Search by meaning
    "Answer", "Hit", "SemanticReport", "Signal", "ask", "index_semantic", "left_out",
    # Conversations
    "Conversation", "ConversationHit", "ConversationIndexReport", "ConversationResults",
    "ConversationStatus", "Decision", "Forgotten", "Recall", "RecalledTurn", "ResumeCommand",
    "Turn",
    "conversation_context", "conversation_status", "export_conversation", "forget_conversation",
    "index_conversations", "read_conversation", "recall", "resume_command", "search_conversations",
    # Models
    "ModelState", "ModelStatus", "ModelUnavailableError", "model_status", "setup_model",
    "start_model", "stop_model",
]  # fmt: skip

# Every search imports this package, so the API is loaded on first use, and without `typing`.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from hayfork.api.ask import *
    from hayfork.api.backend import *
    from hayfork.api.conv import *
    from hayfork.api.grep import *
    from hayfork.api.models import *
    from hayfork.api.navigation import *
else:

    def __getattr__(name):
        # `from hayfork import system` asks here first, and must not pay for `importlib`.
        parts = "grep", "backend", "navigation", "ask", "conv", "models"
        for part in parts if name in __all__ else ():
            from importlib import import_module

            if name in (module := import_module(f"hayfork.api.{part}")).__all__:
                return getattr(module, name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return [*globals(), *__all__]

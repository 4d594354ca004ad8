"""watchdog's emitter for Windows, made to pass each event on at once."""

import sys
from typing import Any

assert sys.platform == "win32"
from watchdog.observers import winapi  # noqa: E402
from watchdog.observers.read_directory_changes import WindowsApiEmitter  # noqa: E402

# Access times are left out, or the files that a search reads would be reported as changed.
_CHANGES = winapi.WATCHDOG_FILE_NOTIFY_FLAGS & ~winapi.FILE_NOTIFY_CHANGE_LAST_ACCESS


class PromptEmitter(WindowsApiEmitter):
    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, notify_filter=_CHANGES, **options)

    def queue_events(self, timeout: float) -> None:  # type: ignore[override]
        # watchdog keeps waiting for `timeout` after an event, and a short timeout would poll. So
        # wait for the first event here.
        if reader := self._reader:
            with (buffers := reader._buf_queue).not_empty:
                buffers.not_empty.wait_for(lambda: buffers.queue, timeout)
        super().queue_events(0)

"""Say where a query waits, once none has made progress for long."""

import os
import sys
import threading
import time
import traceback
from collections import Counter
from types import FrameType

PATIENCE = 45.0  #: seconds


def _place(frame: FrameType) -> str:
    """Name the innermost call, and the innermost one outside Python's own library if that is another."""
    stack = traceback.extract_stack(frame)
    library = os.path.dirname(threading.__file__)  # noqa: PTH120
    own = [call for call in stack if not call.filename.startswith(library) or "site-packages" in call.filename]
    calls = dict.fromkeys(f"{call.name} ({call.filename}, line {call.lineno})" for call in (*own[-1:], stack[-1]))
    return ", in ".join(calls)


class _Watchdog:
    """A context for work that should end soon. Entering or leaving it, on any thread, counts as progress."""

    def __init__(self) -> None:
        self._reset()
        if hasattr(os, "register_at_fork"):  # a child has none of its parent's threads
            os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._depths: Counter[int] = Counter()  # by thread
        self._progress = time.monotonic()
        self._thread: threading.Thread | None = None

    def __enter__(self) -> None:
        with self._lock:
            self._depths[threading.get_ident()] += 1
            self.progress()
            if self._thread is None:
                self._thread = threading.Thread(target=self._watch, name="pex-watchdog", daemon=True)
                self._thread.start()

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._depths -= Counter([threading.get_ident()])
            self.progress()

    def progress(self) -> None:
        self._progress = time.monotonic()

    def _watch(self) -> None:
        told = 0.0  # how long the present stall had lasted at the last notice
        while True:
            time.sleep(0.5)
            with self._lock:
                threads = list(self._depths)
                waited = time.monotonic() - self._progress
            if not threads or waited < PATIENCE:
                told = 0.0
            elif waited > 2 * told:
                told = waited
                frames = sys._current_frames()
                places = dict.fromkeys(_place(frames[thread]) for thread in reversed(threads) if thread in frames)
                notice = f"No query has ended for {waited:.0f} s. Waiting in {'; and in '.join(places)}. Ctrl-C stops."
                print(notice, file=sys.stderr, flush=True)


watchdog = _Watchdog()

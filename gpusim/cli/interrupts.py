"""Ctrl-C, made to stop the process cleanly even in the middle of numba's compiler.

There KeyboardInterrupt may be raised in a finaliser or in a callback from LLVM, which cannot pass
it on. It is then lost, or it surfaces as some other error. A lost one is sent again.
"""

import _thread
import signal
import sys
import threading

_RETRY_S = 0.05

_pressed = threading.Event()
_handled = threading.Event()


def watch() -> None:
    """Take over Ctrl-C for the rest of the process, unless it is being ignored."""
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _interrupt)
        sys.unraisablehook = _unraisable


def acknowledge(error: BaseException) -> bool:
    """Whether Ctrl-C caused an error. If so, the caller exits and is not interrupted again."""
    if _pressed.is_set():
        _handled.set()
    return _pressed.is_set() or isinstance(error, KeyboardInterrupt)


def _interrupt(*_: object) -> None:
    _pressed.set()
    if not _handled.is_set():
        raise KeyboardInterrupt


def _unraisable(lost: "sys.UnraisableHookArgs") -> None:
    if issubclass(lost.exc_type, KeyboardInterrupt):
        retry = threading.Timer(_RETRY_S, _thread.interrupt_main)
        retry.daemon = True
        retry.start()
    elif not _pressed.is_set():  # afterwards, half-built objects fail as they are freed
        sys.__unraisablehook__(lost)

"""Ctrl-C, SIGTERM and SIGHUP end a command promptly, and with it the programs that it started."""

import os
import signal
import threading

#: How long the main thread gets to notice a signal.
_GRACE_SECONDS = 2.0
_STOPPING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Signalled(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        super().__init__(signal.Signals(number).name)
        self.number = number


def stop_on_signals() -> None:
    noticed = threading.Event()

    def interrupt(number: int, _: object) -> None:
        noticed.set()
        raise Signalled(number)

    def watch() -> None:
        """Python runs no handler during a call of machine code, such as a kernel on the CPU."""
        while (number := os.read(reader, 1)[0]) not in _STOPPING:
            pass
        if not noticed.wait(_GRACE_SECONDS):
            os._exit(128 + number)

    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer)
    os.register_at_fork(after_in_child=lambda: signal.set_wakeup_fd(-1))
    for number in _STOPPING:
        # `nohup` and a shell's background jobs ask for some to be ignored.
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, interrupt)
    threading.Thread(target=watch, name="allo-like signals", daemon=True).start()

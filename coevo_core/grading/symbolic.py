"""Compares LaTeX answers with Math-Verify, in a process that can be killed.

SymPy can hang on a short input, and Math-Verify's own alarm works only on the main thread.
"""

import atexit
import faulthandler
import json
import select
import subprocess
import sys
import threading
from functools import lru_cache
from typing import Any

from coevo_core.errors import RunError

DEADLINE_SECONDS = 5.0
START_SECONDS = 120.0
MAX_EXPONENT = 100_000


class SymbolicChecker:
    """Starts its process on first use, and again after a time-out."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.RLock()
        atexit.register(self._stop)

    def start(self) -> None:
        with self._lock:
            if self._process is None:
                self._process = subprocess.Popen(
                    [sys.executable, "-P", "-m", __name__],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    bufsize=0,
                )
                if not self._ask("2x", "x+x", 0, START_SECONDS):
                    raise RunError("the process that compares answers did not start")

    def equal(self, first: str, second: str, tolerance: float, seconds: float) -> bool | None:
        """Says whether two expressions are equal, or returns None if time ran out."""
        with self._lock:
            self.start()
            return self._ask(first, second, tolerance, seconds)

    def _ask(self, first: str, second: str, tolerance: float, seconds: float) -> bool | None:
        assert self._process and self._process.stdin and self._process.stdout
        self._process.stdin.write(json.dumps([first, second, tolerance, seconds]).encode() + b"\n")
        ready, _, _ = select.select([self._process.stdout], [], [], seconds)
        if ready and (verdict := self._process.stdout.readline()):
            return json.loads(verdict)
        self._stop()
        return None

    def _stop(self) -> None:
        if self._process:
            self._process.kill()
            self._process.communicate()
            self._process = None


def _equal(first: str, second: str, tolerance: float) -> bool:
    from math_verify import verify
    from sympy import Expr

    try:
        a, b = _parse(first), _parse(second)
        if not (isinstance(a, Expr) and isinstance(b, Expr)):
            options = {"timeout_seconds": None, "allow_set_relation_comp": True}
            return verify(a, b, **options) or verify(b, a, **options)
        # Math-Verify rounds before it compares, and so finds all tiny numbers equal.
        if tolerance:
            return bool(abs((a - b).evalf(30)) <= tolerance)
        a, b = a.doit(), b.doit()
        return a == b or bool((a - b).equals(0))
    except Exception:
        # The parser raises bare exceptions. What it cannot read equals only its own text.
        return False


@lru_cache(maxsize=2**14)
def _parse(text: str) -> Any:
    from latex2sympy2_extended import latex2sympy
    from latex2sympy2_extended.latex2sympy2 import ConversionConfig
    from sympy import Float, I, Pow, Rational, Symbol, postorder_traversal

    # Parsed whole, as LaTeX: Math-Verify's own extraction accepts fragments.
    parsed = latex2sympy(text, conversion_config=ConversionConfig(lowercase_symbols=False))
    for power in postorder_traversal(parsed):
        if isinstance(power, Pow) and power.exp.is_number and abs(power.exp.n()) > MAX_EXPONENT:
            raise OverflowError
    exact = {number: Rational(str(number)) for number in parsed.atoms(Float)}
    imaginary = {symbol: I for symbol in parsed.atoms(Symbol) if symbol.name == "i"}
    return parsed.xreplace(exact | imaginary)


def _serve() -> None:
    import logging

    logging.disable(logging.WARNING)
    for line in sys.stdin:
        first, second, tolerance, seconds = json.loads(line)
        # If the parent is killed in mid-comparison, nobody else will end this process.
        faulthandler.dump_traceback_later(seconds + DEADLINE_SECONDS, exit=True)
        print(json.dumps(bool(_equal(first, second, tolerance))), flush=True)
        faulthandler.cancel_dump_traceback_later()


if __name__ == "__main__":
    _serve()

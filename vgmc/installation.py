"""Advice about missing dependencies that suits the way vgmc was installed."""

import ctypes
import re
import shlex
import sys

from vgmc.errors import UserError

_CPP_RUNTIME_LIBRARIES = ("msvcp140.dll", "msvcp140_1.dll")  # Python's installer has only the C runtime


def get_extra_advice(extra: str) -> str:
    """Return the sentence that tells how to add `extra` to the running environment.

    The command names the extra's libraries. It therefore works without the clone, wheel or URL that vgmc came from,
    and never looks vgmc up on PyPI, where the name is not this project's.
    """
    from importlib.metadata import PackageNotFoundError, distribution  # slow to import

    try:
        package = distribution("vgmc")
    except PackageNotFoundError:
        return f'In vgmc\'s clone, run: pip install ".[{extra}]"'
    matches = (re.fullmatch(rf"(.+); extra == ['\"]{extra}['\"]", item) for item in package.requires or ())
    requirements = " ".join(f'"{match[1]}"' for match in matches if match)
    python = _quote_path(sys.executable)
    if (package.read_text("INSTALLER") or "").strip() == "uv":  # its environments have no pip
        return f"Run: uv pip install --python {python} {requirements}"
    call_operator = "& " if sys.platform == "win32" and python != sys.executable else ""  # PowerShell's
    return f"Run: {call_operator}{python} -m pip install {requirements}"


def require_cpp_runtime() -> None:
    """Raise UserError on Windows if the Visual C++ runtime, which onnxruntime and symusic link to, is missing."""
    if sys.platform != "win32":
        return
    for name in _CPP_RUNTIME_LIBRARIES:
        try:
            ctypes.WinDLL(name)
        except OSError:
            raise UserError(
                f"{name} is missing. Install Microsoft's Visual C++ Redistributable: "
                "https://aka.ms/vs/17/release/vc_redist.x64.exe"
            ) from None


def _quote_path(path: str) -> str:
    """Quote `path`, if it needs it, for PowerShell on Windows and for a POSIX shell elsewhere."""
    if sys.platform != "win32":
        return shlex.quote(path)
    return path if re.fullmatch(r"[\w.:\\-]+", path) else "'{}'".format(path.replace("'", "''"))

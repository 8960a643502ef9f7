"""The exception that is reported to users without a traceback."""


class UserError(Exception):
    """Invalid input or configuration. The message names the file or setting, the cause and the fix."""

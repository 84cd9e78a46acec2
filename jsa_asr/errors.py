"""The error that users see as one line, without a traceback."""


class UserError(Exception):
    """Something the user can mend. The message names the file, the line or id, the cause and the remedy."""

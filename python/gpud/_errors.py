class Error(Exception):
    """A trace could not be recorded, read or queried."""

    __module__ = "gpud"

"""The errors that users see."""


class ZigzagPlusError(Exception):
    """A refusal. Its text names the file, the place, the cause and the mend."""

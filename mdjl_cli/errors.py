"""The error type that is shown to users without a traceback."""


class MdjlError(Exception):
    """An error in the user's input or settings. The message names the cause and the fix.

    Attributes:
        setting: the dotted name of the `dataset.*` setting that the message offers as the fix, if any.
    """

    def __init__(self, message: str, *, setting: str | None = None) -> None:
        super().__init__(message)
        self.setting = setting


class SettingNotice(str):
    """A notice whose message offers the `dataset.*` setting `setting` as the fix."""

    setting: str

    def __new__(cls, message: str, setting: str = "") -> SettingNotice:
        """Attach `setting` to `message`. Unpickling passes `message` only, then restores `setting`."""
        notice = super().__new__(cls, message)
        notice.setting = setting
        return notice

"""Collects a source's decode errors, to report in one line after its last frame."""

_MAX_LISTED_ERRORS = 8


class DecodeErrorReport:
    def __init__(self, source_name: str) -> None:
        self._source_name = source_name
        self._errors: list[str] = []
        self._omitted_count = 0

    def record(self, description: str) -> None:
        if len(self._errors) < _MAX_LISTED_ERRORS:
            self._errors.append(description)
        else:
            self._omitted_count += 1

    def create_end_exception(self) -> Exception:
        """Returns EOFError, or a ValueError that lists the errors if there were any."""
        if not self._errors:
            return EOFError()
        summary = [f"and {self._omitted_count} more errors"] if self._omitted_count else []
        return ValueError(f"{self._source_name} is damaged: {'; '.join(self._errors + summary)}")

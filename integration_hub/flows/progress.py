"""Progress reports of long-running flows."""


class PageProgress(str):
    """A report that is made for each page. A log should show only some of these."""

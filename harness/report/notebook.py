"""This module shows a run's tables in a notebook, or at Python's prompt."""

import jinja2
import pandas as pd

from harness.report.documents import Page
from harness.report.results import Results
from harness.report.terminal import render_terminal


class RunTables(dict[str, pd.DataFrame]):
    """This dictionary holds a run's DataFrames by name, and displays as the tables of the run's report."""

    def __init__(self, frames: dict[str, pd.DataFrame], results: Results) -> None:
        super().__init__(frames)
        self._results = results

    def __repr__(self) -> str:
        return f"{render_terminal(Page.of(self._results))}\n\n{self._list_of_keys()}".lstrip()

    def _repr_html_(self) -> str:
        """Return the HTML that Jupyter shows. It has no style sheet, so it follows the notebook's theme."""
        environment = jinja2.Environment(
            loader=jinja2.PackageLoader("harness.report"), undefined=jinja2.StrictUndefined, autoescape=True
        )
        template = environment.get_template("notebook.html.jinja")
        return template.render(page=Page.of(self._results), list_of_keys=self._list_of_keys())

    def _list_of_keys(self) -> str:
        keys = ", ".join(repr(name) for name, frame in self.items() if len(frame))
        return f"This is a dictionary of DataFrames. Those with rows are {keys}."

"""A study's plan, progress and summary, in the terminal."""

import contextlib
from collections.abc import Callable, Iterator, Sequence

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    ProgressColumn,
    Task,
    TimeElapsedColumn,
)
from rich.table import Column, Table
from rich.text import Text

from reward_kernels.report.progress import Leader, time_left
from reward_kernels.report.verdict import explanation, steps_by_stage, verdict
from reward_kernels.search.plan import Plan
from reward_kernels.search.result import Result
from reward_kernels.search.search import Search
from reward_kernels.search.study import POOLS


class Display:
    """Prints what a study does. Users' names stay text, never markup."""

    def __init__(self, *, quiet: bool = False) -> None:
        self._out = Console(quiet=quiet, markup=False, highlight=False, emoji=False)
        self._bars = Console(quiet=quiet, stderr=True)
        self._searches: Sequence[Search] = ()
        self._leaders: dict[str, Leader] = {}

    def follow(self, search: Search, tuning: Search) -> None:
        """From now on, show these searches' leaders, and note each stage in their journals."""
        self._searches = search, tuning
        self._leaders = {"Search": Leader(search), "Baseline": Leader(tuning)}

    def say(self, text: str) -> None:
        """Print a line."""
        self._out.print(text, soft_wrap=True)

    def plan(self, plan: Plan) -> None:
        """Print the objectives, the backend and the seeds that the pilot run chose."""
        objectives = (f"{direction} {name}" for name, direction in plan.directions.items())
        self.say(f"Objectives: {', then '.join(objectives)}.")
        if plan.constraints:
            self.say(f"Limits: {'; '.join(map(str, plan.constraints))}.")
        if plan.opponents:
            self.say(f"Opponents: {plan.opponents}.")
        self.say(f"Backend: {plan.path}, since {plan.why}.")
        search, decision, test = (plan.seeds[pool] for pool in POOLS)
        self.say(
            f"Seeds: {search} per trial, {decision} to {4 * decision} for the decision, "
            f"{test} for testing."
        )

    @contextlib.contextmanager
    def stage(
        self, title: str, total: int | None, parts: int = 1
    ) -> Iterator[Callable[[int], None]]:
        """Show a progress bar, and give the function that advances it.

        Args:
            parts: How many of the `total`, and of the advances, the bar counts as one.
        """
        leader, done, total = self._leaders.get(title, ""), 0, total and total // parts
        bar = BarColumn(12, table_column=Column(no_wrap=True))
        columns = "{task.description}", bar, MofNCompleteColumn(), TimeElapsedColumn()
        status = _Status(leader, self._searches)
        with Progress(
            *columns, status, console=self._bars, refresh_per_second=4, speed_estimate_period=3600
        ) as progress:
            task = progress.add_task(f"{title:<8}", total=total)

            def advance(count: int) -> None:
                nonlocal done
                whole = (done := done + count) // parts
                progress.update(task, completed=whole)
                for search in self._searches:
                    search.journal.progress = f"{title}: {whole}" + f" of {total}" * bool(total)

            yield advance

    def summary(self, result: Result) -> None:
        """Print the best candidate beside the baseline, and the cost of the search."""
        data = result.as_data()
        self.say(f"\n{verdict(data)}")
        self._out.print(_scores(result))
        seeds = result.plan.seeds["report"]
        self.say(f"Means over {seeds} test seeds, with 95% confidence intervals.")
        for sentence in explanation(data):
            self.say(sentence)
        if result.best.params:
            self.say("\nBest parameters:" if result.improved else "\nThe baseline's parameters:")
        for path, value in result.best.params.items():
            if not path.endswith(".used"):
                self.say(
                    f"  {path} = {value:.4g}" if isinstance(value, float) else f"  {path} = {value}"
                )
        if result.best.audit:
            self.say(f"\n{result.best.audit}")
        if result.improved and result.feature_use and len(result.front) > 1:
            uses = ", ".join(
                f"{name} {fraction:.0%}" for name, fraction in result.feature_use.items()
            )
            self.say(
                f"\nUse of each optional term on the Pareto front of {len(result.front)}: {uses}."
            )
        steps = (f"{count:,} to {stage}" for stage, count in steps_by_stage(result.steps).items())
        self.say(f"\nEnvironment steps spent: {', '.join(steps)}.")
        for note in result.notes:
            self.say(note)


def _scores(result: Result) -> Table:
    """The baseline's test scores beside the winner's, or a challenger's that was tested."""
    shown = {"Baseline": result.baseline}
    if result.improved:
        shown["Best"] = result.best
    elif (trial := result.decision.challenger) is not None:
        shown |= {f"Trial {one.trial}": one for one in result.front if one.trial == trial}
    scores = Table("", *shown, box=None)
    for name in result.best.scores:
        scores.add_row(Text(name), *(str(one.scores[name]) for one in shown.values()))
        for env, row in enumerate(zip(*(one.by_env for one in shown.values()), strict=True)):
            scores.add_row(f"  on env {env}", *(str(one[name]) for one in row))
    return scores


class _Status(ProgressColumn):
    """The time left, and the leader if the stage is a search."""

    def __init__(self, leader: Leader | str, searches: Sequence[Search]) -> None:
        super().__init__(Column(overflow="fold"))
        self._leader, self._searches = leader, searches

    def render(self, task: Task) -> Text:
        deadline = self._searches[0].deadline if self._searches else None
        left = "" if task.finished else time_left(deadline, task.time_remaining)
        return Text(", ".join(filter(None, [left, str(self._leader)])))

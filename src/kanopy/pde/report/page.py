"""One offline page on a solve: the solution, where its error is, and the constants."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.figure import Figure

from kanopy.pages import COLOURS, data_uri, page_style, render, small_axes
from kanopy.pde.modes import Modes
from kanopy.pde.report.views import Section, at_times, label_decades, mode_label, real_columns, sections
from kanopy.pde.solution import Solution

Pictures = Iterator[tuple[str, Figure]]
_MODES_DRAWN, _POINTS_DRAWN = 12, 2000


def solution_page(result: Solution | Modes, title: str, formulas: Sequence[str] = ()) -> str:
    solutions = list(result) if isinstance(result, Modes) else [result]
    first, drawn, problem = solutions[0], solutions[:_MODES_DRAWN], solutions[0].problem
    shown = sections(first)
    has_errors = bool(np.isfinite(shown[-1].values(first.error_at)).any())
    with page_style():
        topics = {
            "solution": [*(each for solution in drawn for each in _values(solution, shown)), *_profiles(first)],
            "errors": [*(each for solution in drawn for each in _errors(solution, shown, has_errors)), *_course(first)],
            "data": list(_data(first)),
        }
        pictures = {topic: {name: data_uri(figure) for name, figure in each} for topic, each in topics.items()}
    ranges = zip(problem.variables, problem.domain.low, problem.domain.high, strict=True)
    return render(
        "pde/report/page.html",
        title,
        [result.verdict() + ".", *result.notes],
        problem=problem,
        solution=first,
        modes=solutions if isinstance(result, Modes) else [],
        equations=dict.fromkeys(equation.text for equation in problem.equations),
        ranges=", ".join(f"{name} from {low:.6g} to {high:.6g}" for name, low, high in ranges),
        formulas=formulas,
        has_errors=has_errors,
        pictures=pictures,
    )


def _caption(name: str, solution: Solution, section: Section) -> str:
    return f"{name}{mode_label(solution)} {section.caption}".strip()


def _values(solution: Solution, shown: list[Section]) -> Pictures:
    problem = solution.problem
    for section in shown:
        values = section.parts(solution.predict)
        for output, (name, panel) in enumerate(zip(problem.outputs, values, strict=True)):
            figure, axes = small_axes("", name)
            section.draw(axes, panel)
            if problem.data and len(problem.variables) <= 2:
                places, measured = (each[:: len(each) // _POINTS_DRAWN + 1] for each in problem.data)
                heights = measured[:, output] if len(problem.variables) == 1 else places[:, 1] + 0 * measured[:, output]
                axes.plot(places[:, 0], heights, ".", color=COLOURS[1], markersize=4)
            yield _caption(name, solution, section), figure


def _profiles(solution: Solution) -> Pictures:
    """Of a line that changes with time."""
    problem = solution.problem
    if len(problem.variables) == 2 and problem.domain.time is not None:
        lines = [
            Section(problem, problem.domain.space, point)
            for point in at_times(solution, problem.domain.low, (0, 0.25, 0.5, 1))
        ]
        for output, name in enumerate(problem.outputs):
            figure, axes = small_axes("", name)
            for line, colour in zip(lines, COLOURS, strict=False):
                values = line.parts(solution.predict)[output]
                line.draw(axes, values, colour=colour, label=line.caption.removeprefix("at "))
            figure.legend(loc="outside upper center", ncols=2, frameon=False, fontsize=8)
            yield f"{name} at four times", figure


def _errors(solution: Solution, shown: list[Section], has_errors: bool) -> Pictures:
    problem = solution.problem
    names = problem.unknowns if has_errors else dict.fromkeys(equation.text for equation in problem.equations)
    for section in shown:
        values = np.abs(section.values(solution.error_at if has_errors else solution.residual_at))
        for name, panel in zip(names, values, strict=False):
            figure, axes = small_axes("")
            section.draw(axes, panel, is_logarithmic=True)
            yield _caption(f"Error of {name}" if has_errors else f"Residual of {name}", solution, section), figure


def _course(solution: Solution) -> Pictures:
    stages = [stage for stage in solution.stages if 0 < stage.error_estimate < np.inf]
    if len(stages) > 1:
        figure, axes = small_axes("seconds", "estimated relative error")
        axes.semilogy(
            [stage.seconds for stage in stages], [stage.error_estimate for stage in stages], "o-", color=COLOURS[0]
        )
        label_decades(axes.yaxis)
        yield "The course of the solve", figure


def _data(solution: Solution) -> Pictures:
    problem = solution.problem
    if problem.data:
        places, measured = (each[:: len(each) // _POINTS_DRAWN + 1] for each in problem.data)
        axis = problem.domain.time or 0
        for name, misfits in zip(problem.outputs, (measured - real_columns(solution.predict(places))).T, strict=True):
            if np.isfinite(misfits).any():
                figure, axes = small_axes(problem.variables[axis], "measured minus solution")
                axes.axhline(0, color=COLOURS[8], linewidth=0.8)
                axes.plot(places[:, axis], misfits, ".", color=COLOURS[1], markersize=4)
                yield name, figure

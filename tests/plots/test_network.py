import io
import itertools

import numpy as np
import pytest
import torch
from matplotlib.colors import to_rgb
from support import run_python, uniform

import kanopy as kp
from kanopy.plots.network import NAMED_COLOUR


def curves_of(figure):
    return max(figure.axes[0].collections, key=lambda artist: artist.get_zorder() == 3)


@pytest.mark.parametrize(
    "widths", [[1, 1], [2, 5, 1], [2, (2, 2), (0, 1)], [13, 8, 3], [6, (3, 2), 4, (1, 1)], [40, 2]]
)
def test_every_curve_has_a_box_of_its_own_within_the_figure(widths):
    model = kp.KAN(widths, seed=0)
    figure = kp.plot(model, uniform(50, widths[0]))
    centres = np.array([(segment.min(0) + segment.max(0)) / 2 for segment in curves_of(figure).get_segments()])
    assert len(centres) == min(sum(layer.edge_count for layer in model.layers), 48 if widths[0] == 40 else 1000)
    assert all(np.abs(first - second).max() > 1 for first, second in itertools.combinations(centres, 2))
    assert (np.abs(figure.axes[0].transLimits.transform(centres) - 0.5) < 0.5).all()
    assert len(figure.axes) == (9 if len(centres) > 30 else 1)


def test_panels_are_in_the_users_units_and_names_stay_text():
    x = uniform(300, 3) * [25, 1, 1] + [315, 0, 0]
    model = kp.KAN([3, 1], seed=0, dtype=torch.float64)
    kp.fit(model, x, 50 * np.sin(x[:, 0] / 8) + 10 * x[:, 1], grids=[20])
    figure = kp.plot(kp.fix_symbolic(model, x, (0, 1, 0), "x"), x, ["$T_{", "b", "c"], ["$\\nope$"], panels=1)
    figure.savefig(io.BytesIO())
    points, heights = figure.axes[1].lines[0].get_data()
    assert (points[0], points[-1]) == pytest.approx((x[:, 0].min(), x[:, 0].max()))
    assert np.ptp(heights - 50 * np.sin(points / 8)) < 0.1
    assert figure.axes[1].get_xlabel() == "$T_{"
    colours = curves_of(figure).get_colors()
    assert colours[0, 3] > colours[1, 3] > colours[2, 3]
    assert [tuple(colour[:3]) == to_rgb(NAMED_COLOUR) for colour in colours] == [False, True, False]


def test_plotting_needs_no_display_and_leaves_no_file(tmp_path):
    code = """
        import os, sys, torch, kanopy as kp
        os.chdir(sys.argv[1])
        assert kp.plot(kp.KAN([2, 1]), torch.rand(9, 2))._repr_png_().startswith(b"\\x89PNG")
        assert "matplotlib.pyplot" not in sys.modules
    """
    run_python(code, tmp_path, DISPLAY="")
    assert not list(tmp_path.iterdir())

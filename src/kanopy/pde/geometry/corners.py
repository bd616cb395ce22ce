"""The points at which a plane domain's boundary turns inward, where solutions are singular."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from kanopy.pde.geometry.domain import Domain
from kanopy.pde.geometry.surfaces import Level, Plane, Surface, is_near

_STARTS, _STEPS = 200, 40  # of Newton's method, for each pair of surfaces
_DIRECTIONS, _REACH = 72, 1e-4  # of the probes around a point; of a side


@np.errstate(all="ignore")
def inner_corners(domain: Domain, surfaces: Sequence[Surface]) -> Iterator[Plane]:
    """The planes through each point where two of these surfaces meet, and the domain fills more than a half turn."""
    box, space = domain.box, domain.space
    still = [each for each in surfaces if domain.time not in (each.axes if isinstance(each, Level) else [each.axis])]
    angles, ring = np.linspace(0, 2 * np.pi, _DIRECTIONS, endpoint=False), np.zeros((_DIRECTIONS, len(box.names)))
    for pair in combinations(still, 2) if len(space) == 2 else ():
        places = box.low + box.lengths * np.random.default_rng(0).random((_STARTS, len(box.names)))
        for _ in range(_STEPS):
            slopes = np.nan_to_num(np.stack([each.gradient(places)[:, space] for each in pair], 1), posinf=0, neginf=0)
            values = np.stack([each(places) for each in pair], 1)
            places[:, space] -= (np.linalg.pinv(slopes) @ values[..., None])[..., 0]
        is_met = is_near(pair[0], places, box.slack(1e-13)) & is_near(pair[1], places, box.slack(1e-13))
        places, ring[:, space] = places[is_met], np.c_[np.cos(angles), np.sin(angles)] * _REACH * box.lengths[space]
        for place in places[np.unique((places / box.lengths)[:, space].round(6), return_index=True, axis=0)[1]]:
            if 0.55 < domain.contains(place + ring).mean() < 1:
                yield from (Plane(axis, float(place[axis])) for axis in space)

"""A box that shapes may cut, and the regions in it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kanopy.arrays import Array
from kanopy.pde.geometry.shapes import Mask, Shape
from kanopy.pde.geometry.surfaces import Box, Level, Plane, Surface, distinct, is_near
from kanopy.pde.language.vocabulary import TIME

_ROUNDING = 2e-7  # of a side. Points in float32 that were meant to lie on the boundary are that near to it
_ON, _BESIDE = 1e-11, 1e-9  # of a side: a computed point is on a surface; a step off it


class Points(NamedTuple):
    places: Array  # (rows, variables)
    normals: Array  # in space: outward on the boundary, across an interface, and otherwise zero


class Region(NamedTuple):
    """The part of the domain where some variables are fixed, and a level may be zero. By default, all of it."""

    fixed: tuple[Plane, ...] = ()
    level: Level | None = None
    is_boundary: bool = False  # only where it lies on the boundary in space
    is_interface: bool = False  # only where it does not
    within: Shape | None = None
    without: tuple[Shape | Surface, ...] = ()

    @classmethod
    def on(cls, surface: Surface) -> "Region":
        return cls((surface,)) if isinstance(surface, Plane) else cls(level=surface)

    @property
    def surfaces(self) -> list[Surface]:
        return [*self.fixed, self.level] if self.level else [*self.fixed]


class Domain:
    def __init__(self, box: Box, shapes: Sequence[Shape]) -> None:
        self.box, self.shapes, self.low, self.high = box, list(shapes), box.low, box.high
        self.time = box.names.index(TIME) if TIME in box.names else None
        self.space = [axis for axis in range(len(box.names)) if axis != self.time]
        faces = [Plane(axis, float(ends[axis])) for axis in self.space for ends in (box.low, box.high)]
        surfaces = distinct([*faces, *(surface for shape in shapes for surface in shape.surfaces)], box)
        self.surfaces = [each for each in surfaces if not (isinstance(each, Plane) and each.axis == self.time)]
        self.planes = [each for each in surfaces if isinstance(each, Plane)]
        self.planes += [corner for shape in shapes for corner in shape.corners]
        self.has_slanted_corners = any(shape.has_slanted_corners for shape in shapes)
        self._on, self._beside = box.slack(_ON), box.slack(_BESIDE)

    def _holds(self, places: Array, slack: Array | None) -> Mask:
        margin = 0 if slack is None else slack
        is_inside = np.logical_and.reduce((places >= self.low - margin) & (places <= self.high + margin), 1)
        for shape in self.shapes:
            is_inside[is_inside] = shape.contains(places[is_inside], slack)
        return is_inside

    def contains(self, places: Array) -> Mask:
        """Its boundary, to rounding, is inside."""
        return self._holds(places, self.box.slack(_ROUNDING))

    def dimensions(self, region: Region) -> int:
        return len(self.low) - len(region.surfaces)

    def _unit_normals(self, surface: Surface, places: Array) -> Array:
        gradient = surface.gradient(places) * (np.arange(len(self.low)) != self.time)
        return gradient / np.linalg.norm(gradient, axis=1, keepdims=True).clip(1e-300)

    def _outward(self, surface: Surface, places: Array, reach: Array) -> Array:
        """Zero where the domain lies on both sides of the surface, or on neither."""
        normals = self._unit_normals(surface, places)
        step = normals * (np.abs(normals) @ reach)[:, None]
        sides = self._holds(places - step, self._on).astype(int) - self._holds(places + step, self._on)
        return normals * sides[:, None]

    def normals(self, places: Array) -> Array:
        """Outward, for points on the boundary to rounding, and otherwise zero."""
        normals, slack = np.zeros_like(places), self.box.slack(_ROUNDING)
        for surface in self.surfaces:
            rows = ~normals.any(1) & is_near(surface, places, slack)
            normals[rows] = self._outward(surface, places[rows].clip(self.low, self.high), 4 * slack)
        return normals

    def select(self, region: Region, places: Array) -> tuple[Mask, Array]:
        """Which of some points on a region's surfaces belong to it, and the normals of those."""
        is_kept = np.ones(len(places), bool)
        if self.shapes:
            is_kept = self._holds(places, self._on if region.surfaces else None)
        if region.within:
            is_kept &= region.within.contains(places, self._on if region.surfaces else None)
        for other in region.without:
            is_kept &= ~(
                other.contains(places, self._on) if isinstance(other, Shape) else is_near(other, places, self._on)
            )
        normals = np.zeros_like(places)
        if region.is_boundary or region.is_interface:
            for surface in region.surfaces:
                rows = is_kept & ~normals.any(1)
                normals[rows] = self._outward(surface, places[rows], 100 * self._beside)
            is_kept &= normals.any(1) == region.is_boundary
        if region.is_interface:
            normals = region.surfaces[0].gradient(places)
            normals = normals / np.linalg.norm(normals, axis=1, keepdims=True).clip(1e-300)
        return is_kept, normals[is_kept]

    def boundary(self) -> list[Region]:
        """One region for each surface, some of which may be empty."""
        return [Region.on(surface)._replace(is_boundary=True) for surface in self.surfaces]

    def breaks(self, planes: Sequence[Plane] = ()) -> list[Array]:
        """For each variable, its ends and the values of the domain's own planes and of these, in order."""
        ends = [Plane(axis, float(end)) for ends in (self.low, self.high) for axis, end in enumerate(ends)]
        found = [each for each in distinct([*ends, *planes, *self.planes], self.box) if isinstance(each, Plane)]
        return [np.sort([each.value for each in found if each.axis == axis]) for axis in range(len(self.low))]

"""Offline HTML pages: one layout, which escapes all text, and pictures that travel inside it."""

from kanopy.pages.figures import COLOURS, data_uri, page_style, shortened, small_axes
from kanopy.pages.rendering import render

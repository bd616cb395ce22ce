"""From a template to a page."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined


def render(template: str, title: str, notes: list[str], **values: Any) -> str:
    """`template` is a path within the package, and extends `pages/layout.html`."""
    environment = Environment(loader=PackageLoader("kanopy", "."), autoescape=True, undefined=StrictUndefined)
    return environment.get_template(template).render(title=title, notes=notes, **values)

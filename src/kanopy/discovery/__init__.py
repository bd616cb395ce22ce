"""From data to a formula, with no settings."""

from kanopy.discovery.api import discover, tidy
from kanopy.discovery.result import Discovery

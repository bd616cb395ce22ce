"""The `kanopy` command: arguments in, library calls, results out."""

from kanopy.cli.app import main

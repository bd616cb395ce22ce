"""Models as files: which classes a file may name, and how they are rebuilt."""

from kanopy.serialization.models import load, load_with, save

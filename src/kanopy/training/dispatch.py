"""The one place where a model's class matters: it selects the feeder and the task, which are all that `fit` sees."""

from functools import singledispatch
from typing import NamedTuple

from torch.nn import Module

from kanopy.network import KAN
from kanopy.training.kan.feeder import KANFeeder
from kanopy.training.kan.task import KANTask
from kanopy.training.objective.feeder import Feeder
from kanopy.training.objective.task import Task


class Interface(NamedTuple):
    feeder: type[Feeder] = Feeder
    task: type[Task] = Task


@singledispatch
def interface_of(model: Module) -> Interface:
    return Interface()


interface_of.register(KAN, lambda _: Interface(KANFeeder, KANTask))

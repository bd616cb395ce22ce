"""Training and evaluation mode, for models that several threads may share."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from torch.nn import Module

_changed = threading.Condition()
_claims: dict[int, dict[Module, bool]] = {}  # the modes that each thread needs now
_own_modes: dict[Module, bool] = {}  # of all claimed modules, to go back to when the last claim ends


@contextmanager
def in_mode(model: Module, training: bool) -> Iterator[None]:
    """Switch to training or evaluation, and afterwards put each module back as it was.

    Threads that need the same mode run side by side. One that needs the other waits for them.
    """
    outer, modules = _claims.get(threading.get_ident(), {}), dict.fromkeys(model.modules(), training)
    outer_modes = {module: module.training for module in modules if module in outer}
    try:
        with _changed:
            _claim(outer | modules)
            if any(module.training != training for module in modules):
                model.train(training)
        yield
    finally:
        with _changed:
            _claim(outer)
            _restore(outer_modes)


def _claim(modes: dict[Module, bool]) -> None:
    """In place of this thread's last claim, which ends first so that no two threads wait for each other."""
    ended = _claims.pop(threading.get_ident(), {})
    _changed.notify_all()
    held = set(modes).union(*_claims.values())
    _restore({module: _own_modes.pop(module) for module in ended if module not in held and module in _own_modes})
    _changed.wait_for(
        lambda: all(modes.get(module, mode) == mode for claim in _claims.values() for module, mode in claim.items())
    )
    for module in modes:
        _own_modes.setdefault(module, module.training)
    if modes:
        _claims[threading.get_ident()] = modes


def _restore(modes: dict[Module, bool]) -> None:
    for module, mode in modes.items():
        if module.training != mode:
            if type(module).train is not Module.train:  # it may do more than set flags
                module.train(mode)
            module.training = mode

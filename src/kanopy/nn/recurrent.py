"""Recurrent layers whose gates are KAN layers."""

from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence

from kanopy.checks import MAX_LAYERS, share, whole_number
from kanopy.nn.projection import BasisChoice, basis_of, projection, settings_of

State = tuple[Tensor, ...]  # each (batch, hidden_size); the first is the output


class _Recurrent(torch.nn.Module):
    gates: ClassVar[int]
    states: ClassVar[int] = 1

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        *,
        basis: BasisChoice = None,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        device: Any = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        """The arguments, inputs and outputs are those of the torch twin, which `basis="linear"` gives exactly."""
        super().__init__()
        self.input_size = whole_number("input_size", input_size)
        self.hidden_size = whole_number("hidden_size", hidden_size)
        self.num_layers = whole_number("num_layers", num_layers, 1, MAX_LAYERS)
        self.dropout = share("dropout", dropout)
        self.bias, self.batch_first, self.bidirectional = bias, batch_first, bidirectional
        directions, options = 1 + bidirectional, {"device": device, "dtype": dtype}
        widths = [input_size] * directions + [hidden_size * directions] * directions * (num_layers - 1)
        # One of each for every layer and direction, in the order of the state's first axis.
        self.from_input, self.from_hidden = (
            torch.nn.ModuleList(projection(width, self.gates * hidden_size, basis, bias, **options) for width in sizes)
            for sizes in (widths, [hidden_size] * len(widths))
        )

    def flatten_parameters(self) -> None:
        """There is nothing to flatten, but much code for torch's layers calls it."""

    def config(self) -> dict[str, Any]:
        names = "input_size hidden_size num_layers bias batch_first dropout bidirectional"
        return settings_of(self, names, basis=basis_of(self.from_input[0]))

    def step(self, of_input: Tensor, of_hidden: Tensor, state: State) -> State:
        raise NotImplementedError

    def forward(self, input: Tensor | PackedSequence, hx: Any = None) -> tuple[Any, Any]:
        if isinstance(input, PackedSequence):
            start = self._start(hx, int(input.batch_sizes[0]), input.data, True)
            rows, state = self._stack(input.data, input.batch_sizes.tolist(), _reordered(start, input.sorted_indices))
            output, state = input._replace(data=rows), _reordered(state, input.unsorted_indices)
        else:
            if input.ndim not in (2, 3) or input.shape[-1] != self.input_size or not input.numel():
                raise ValueError(
                    f"the layer takes sequences of {self.input_size} features, but got shape {tuple(input.shape)}"
                )
            is_batch = input.ndim == 3
            x = input.unsqueeze(1) if not is_batch else input.transpose(0, 1) if self.batch_first else input
            rows, state = self._stack(x.flatten(0, 1), [x.shape[1]] * len(x), self._start(hx, x.shape[1], x, is_batch))
            y = rows.unflatten(0, x.shape[:2])
            output = rows if not is_batch else y.transpose(0, 1) if self.batch_first else y  # type: ignore[assignment]
            state = state if is_batch else tuple(part.squeeze(1) for part in state)
        return output, state if self.states > 1 else state[0]

    def _start(self, hx: Any, batch: int, like: Tensor, is_batch: bool) -> State:
        shape = len(self.from_input), batch, self.hidden_size
        if hx is None:
            return (like.new_zeros(shape),) * self.states
        given, wanted = (hx,) if isinstance(hx, Tensor) else tuple(hx), shape if is_batch else shape[::2]
        if [tuple(part.shape) for part in given] != [wanted] * self.states:
            raise ValueError(
                f"the state must be {self.states} of shape {wanted}, but got {[tuple(part.shape) for part in given]}"
            )
        return tuple(part.reshape(shape) for part in given)

    def _stack(self, rows: Tensor, batches: list[int], start: State) -> tuple[Tensor, State]:
        """`rows` are packed: each time step's in turn, of which there are `batches`."""
        directions, ends = 1 + self.bidirectional, []
        for layer in range(self.num_layers):
            rows = torch.nn.functional.dropout(rows, self.dropout, self.training) if layer else rows
            places = range(layer * directions, (layer + 1) * directions)
            runs = [self._run(place, rows, batches, tuple(part[place] for part in start)) for place in places]
            rows = torch.cat([outputs for outputs, _ in runs], 1)
            ends += [state for _, state in runs]
        return rows, tuple(map(torch.stack, zip(*ends, strict=True)))

    def _run(self, place: int, rows: Tensor, batches: list[int], state: State) -> tuple[Tensor, State]:
        order, from_hidden, outputs = -1 if self.bidirectional and place % 2 else 1, self.from_hidden[place], []
        for of_input in self.from_input[place](rows).split(batches)[::order]:  # all time steps in one call
            if (count := len(of_input)) == len(state[0]):
                state = self.step(of_input, from_hidden(state[0]), state)
                outputs.append(state[0])
            else:  # the shorter sequences wait
                new = self.step(of_input, from_hidden(state[0][:count]), tuple(part[:count] for part in state))
                state = tuple(torch.cat([moved, old[count:]]) for moved, old in zip(new, state, strict=True))
                outputs.append(new[0])
        return torch.cat(outputs[::order]), state


def _reordered(state: State, order: Tensor | None) -> State:
    return state if order is None else tuple(part[:, order] for part in state)


class KANRNN(_Recurrent):
    """A replacement for `torch.nn.RNN` with tanh."""

    gates = 1

    def step(self, of_input: Tensor, of_hidden: Tensor, state: State) -> State:
        return ((of_input + of_hidden).tanh(),)


class KANGRU(_Recurrent):
    """A replacement for `torch.nn.GRU`.

    >>> [tensor.shape for tensor in KANGRU(3, 8, batch_first=True)(torch.randn(2, 5, 3))]
    [torch.Size([2, 5, 8]), torch.Size([1, 2, 8])]
    """

    gates = 3

    def step(self, of_input: Tensor, of_hidden: Tensor, state: State) -> State:
        sizes = [2 * self.hidden_size, self.hidden_size]
        (input_gates, input_new), (hidden_gates, hidden_new) = of_input.split(sizes, 1), of_hidden.split(sizes, 1)
        reset, update = (input_gates + hidden_gates).sigmoid().chunk(2, 1)
        new = torch.addcmul(input_new, reset, hidden_new).tanh()
        return (torch.addcmul(new, update, state[0] - new),)


class KANLSTM(_Recurrent):
    """A replacement for `torch.nn.LSTM`."""

    gates, states = 4, 2

    def step(self, of_input: Tensor, of_hidden: Tensor, state: State) -> State:
        input_gate, forget_gate, new, output_gate = (of_input + of_hidden).chunk(4, 1)
        cell = torch.addcmul(forget_gate.sigmoid() * state[1], input_gate.sigmoid(), new.tanh())
        return output_gate.sigmoid() * cell.tanh(), cell

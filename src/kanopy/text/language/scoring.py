"""How well a model predicts a text."""

import torch

from kanopy.text.language.model import LanguageModel
from kanopy.text.language.windows import windows
from kanopy.training import in_mode

_CHARACTERS_AT_ONCE = 4096


@torch.no_grad()
def text_loss(model: LanguageModel, text: str) -> float:
    """The mean cross-entropy, in nats, of every character after the first.

    Windows overlap by half, so each character is predicted from at least half of the model's context.
    """
    tokens = model.encode(text)
    if len(tokens) < 2:
        raise ValueError("a loss needs a text of at least two characters")
    length, total = min(model.context, len(tokens) - 1), 0.0
    last = len(tokens) - 1 - length
    starts = torch.cat([torch.arange(0, last, max(length // 2, 1)), torch.tensor([last])])
    new = starts.diff(prepend=torch.tensor([-length]))  # characters at each window's end that no earlier one scored
    with in_mode(model, training=False):
        for part in torch.arange(len(starts)).split(max(_CHARACTERS_AT_ONCE // length, 1)):
            x, y = (tensor.to(model.device) for tensor in windows(tokens, starts[part], length))
            losses = -model(x).log_softmax(2).gather(2, y.unsqueeze(2)).squeeze(2).cpu()
            total += losses[torch.arange(length) >= length - new[part].unsqueeze(1)].double().sum().item()
    return total / (len(tokens) - 1)

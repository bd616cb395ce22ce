"""Drawing new text from a model."""

import torch

from kanopy.checks import non_negative, whole_number
from kanopy.text.language.model import LanguageModel
from kanopy.training import in_mode

MAX_LENGTH = 1_000_000


@torch.no_grad()
def generate(
    model: LanguageModel, prompt: str = "", length: int = 500, temperature: float = 0.8, seed: int | None = None
) -> str:
    """The `length` characters that follow the prompt. With no prompt, it starts as after a line's end.

    A `temperature` of 1 draws from the model's own probabilities, and 0 always takes the likeliest character.
    """
    if not isinstance(model, LanguageModel):
        raise ValueError(f"only a language model generates text, but the model is a {type(model).__name__}")
    non_negative("temperature", temperature)
    generator = None if seed is None else torch.Generator().manual_seed(whole_number("seed", seed, 0))
    start = next(character for character in "\n " + model.alphabet if character in model.alphabet)
    tokens, state, device, drawn = model.encode(prompt or start), None, model.device, []
    with in_mode(model, training=False):
        for _ in range(whole_number("length", length, 0, MAX_LENGTH)):
            logits, state = model.advance(tokens.unsqueeze(0).to(device), state)
            last = logits[0, -1].cpu().double()
            noise = -torch.empty_like(last).exponential_(generator=generator).log()  # Gumbel's, so argmax is a draw
            tokens = (last + temperature * noise).argmax(0, keepdim=True)
            drawn.append(model.alphabet[tokens])
    return "".join(drawn)

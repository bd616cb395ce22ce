"""The search for a batch of sentences' likeliest translations."""

import math

import torch
from torch import Tensor

from kanopy.text.translation.model import Translator
from kanopy.text.translation.pieces import END, PADDING, START, UNKNOWN


def beam_search(model: Translator, source: Tensor, beam: int) -> list[list[int]]:
    """For each padded sentence, the pieces with the highest mean log-probability among the first `beam` to end.

    A beam narrows by one with each translation that ends, so a beam of one is the greedy search.
    """
    device = source.device
    longest = 2 * (source != PADDING).sum(1) + 10
    best: list[tuple[float, list[int]]] = [(-math.inf, [])] * len(source)
    state, room = model.read(source), torch.full((len(source),), beam, device=device)
    # One entry for each translation under way. Those of a sentence lie together, the likeliest first.
    owners, ranks = torch.arange(len(source), device=device), torch.zeros_like(room)
    written, scores = source.new_full((len(source), 1), START), torch.zeros(len(source), device=device)
    while len(owners):
        features, state = model.write(written[:, -1:], state)
        log_probabilities = model.logits(features[:, 0]).float().log_softmax(1)
        log_probabilities[:, [PADDING, UNKNOWN, START] + [END] * (written.shape[1] == 1)] = -math.inf
        log_probabilities[longest[owners] <= written.shape[1], END + 1 :] = -math.inf
        log_probabilities, pieces = log_probabilities.topk(min(beam, log_probabilities.shape[1]))

        offers = scores.new_full((len(source), beam, log_probabilities.shape[1]), -math.inf)
        offers[owners, ranks] = scores.unsqueeze(1) + log_probabilities
        offers, places = offers.flatten(1).topk(beam)
        firsts = torch.searchsorted(owners, torch.arange(len(source), device=device))
        owners, taken = (offers.isfinite() & (torch.arange(beam, device=device) < room.unsqueeze(1))).nonzero().T
        scores, places = offers[owners, taken], places[owners, taken]
        parents = firsts[owners] + places // log_probabilities.shape[1]
        written = torch.cat([written[parents], pieces[parents, places % log_probabilities.shape[1]].unsqueeze(1)], 1)

        ends = written[:, -1] == END
        for owner, score, whole in zip(*(tensor[ends].tolist() for tensor in (owners, scores, written)), strict=True):
            best[owner] = max(best[owner], (score / (len(whole) - 1), whole[1:-1]))
        room = room - owners[ends].bincount(minlength=len(source))
        owners, scores, written, parents = (tensor[~ends] for tensor in (owners, scores, written, parents))
        ranks = torch.arange(len(owners), device=device) - torch.searchsorted(owners, owners)
        state = [part[parents] for part in state]
    return [pieces for _, pieces in best]

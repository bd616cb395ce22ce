import math
from collections import Counter

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import kanopy as kp
from kanopy.text.language.ngram import _discounts
from kanopy.text.twins import count_parameters

WORDS = ["the ", "cat ", "sat ", "on ", "a ", "café ", "𝄞\n"]
TEXT = "".join(np.random.default_rng(0).choice(WORDS, 1500))
ALPHABET = "".join(sorted(set(TEXT)))
ENTROPY = math.log(len(WORDS)) / np.mean([len(word) for word in WORDS])  # nats a character
SMALL = {"width": 16, "layers": 1, "context": 16}
MODELS = {
    "ngram": lambda: kp.text.NGram.count(TEXT, ALPHABET, 4),
    "gpt": lambda: kp.text.GPT(ALPHABET, 8, 4, 2, 2, context=12),
    "linear-gpt": lambda: kp.text.GPT(ALPHABET, 8, 4, 2, 2, context=12, basis="linear"),
    **{
        cell: lambda cell=cell: kp.text.RecurrentLanguageModel(ALPHABET, cell, 4, 8, 2, context=12)
        for cell in ("rnn", "lstm", "gru")
    },
}


@pytest.fixture(params=MODELS)
def model(request):
    return MODELS[request.param]().eval()


@pytest.mark.parametrize("order", [1, 2, 4])
def test_the_ngram_equals_kneser_neys_recursion(order):
    text = TEXT[:400]
    counts = {order: Counter(text[start : start + order] for start in range(len(text) - order + 1))}
    for length in range(1, order):
        counts[length] = Counter(gram[1:] for gram in {text[i : i + length + 1] for i in range(len(text) - length)})

    def chance(context, letter):
        lower = chance(context[1:], letter) if context else 1 / len(ALPHABET)
        times = [counts[len(context) + 1][context + letter] for letter in ALPHABET]
        discounts = _discounts(np.array(list(counts[len(context) + 1].values())))[np.minimum(times, 3)]
        kept = (times - discounts)[ALPHABET.index(letter)]
        return (kept + discounts.sum() * lower) / sum(times) if sum(times) else lower

    model, fresh = kp.text.NGram.count(text, ALPHABET, order), "cat on a tac  éé the"
    expected = [
        [chance(fresh[: end + 1][max(end + 2 - order, 0) :], letter) for letter in ALPHABET] for end in range(20)
    ]
    np.testing.assert_allclose(model(model.encode(fresh)[None])[0].exp(), expected, rtol=1e-3)


def test_the_discounts_are_chen_and_goodmans():
    counts = np.repeat([1, 2, 3, 4, 9], [100, 50, 20, 10, 7])
    assert _discounts(counts) == pytest.approx([0, 0.5, 1.4, 2])


def test_no_later_character_changes_an_output(model):
    tokens = torch.randint(len(ALPHABET), (3, 12))
    changed = torch.cat([tokens[:, :7], tokens[:, 7:].flip(0)], 1)
    assert_close(model(tokens)[:, :7], model(changed)[:, :7])
    assert not torch.allclose(model(tokens)[:, 7:], model(changed)[:, 7:])


def test_the_state_stands_in_for_the_past(model):
    tokens, state, parts = model.encode(TEXT[:12])[None], None, []
    for part in tokens.split([5, 1, 1, 5], 1):
        logits, state = model.advance(part, state)
        parts.append(logits)
    assert_close(torch.cat(parts, 1), model(tokens))


def test_a_full_cache_goes_on_from_its_later_half():
    model = MODELS["gpt"]()
    tokens = model.encode(TEXT[:21])[None]
    expected = [model(tokens[:, :12]), model(tokens[:, 6:18])[:, 6:], model(tokens[:, 12:])[:, 6:]]
    assert_close(model.advance(tokens)[0], torch.cat(expected, 1))


@pytest.mark.parametrize("length", [2, 7, 8, 50])
def test_the_loss_scores_each_character_once(length):
    model = MODELS["ngram"]()
    tokens = model.encode(TEXT[:length]).long()
    expected = torch.nn.functional.cross_entropy(model(tokens[None, :-1])[0], tokens[1:])
    assert kp.text.text_loss(model, TEXT[:length]) == pytest.approx(expected.item(), rel=1e-5)


def test_a_saved_model_writes_the_same_text(model, tmp_path):
    kp.save(model, tmp_path / "m")
    before, written = torch.get_rng_state(), kp.text.generate(model, "cafe\u0301", 30, seed=1)
    assert len(written) == 30 and written == kp.text.generate(kp.load(tmp_path / "m"), "café", 30, seed=1)
    assert torch.equal(before, torch.get_rng_state())


@pytest.mark.parametrize("temperature", [0, 0.5, 1])
def test_the_temperature_sharpens_the_chances(temperature):
    model = kp.text.NGram.count("aaab" * 500, "ab", 1)
    share = kp.text.generate(model, length=1000, temperature=temperature, seed=0).count("a") / 1000
    assert share == pytest.approx(1 / (1 + 3 ** (-1 / temperature)) if temperature else 1, abs=0.04)


@pytest.mark.parametrize(("architecture", "basis"), [("gpt", "bspline"), ("gru", "bspline"), ("lstm", "linear")])
def test_training_nears_the_texts_entropy(architecture, basis):
    result = kp.text.fit_text(TEXT, architecture, basis, **SMALL | {"width": 32})
    assert 0.9 * ENTROPY < result.loss < 1.3 * ENTROPY


def test_the_last_tenth_has_no_part_in_the_training():
    cut = len(TEXT) * 9 // 10
    one, other = (
        kp.text.fit_text(corpus, "rnn", epochs=1, **SMALL) for corpus in (TEXT, TEXT[:cut] + TEXT[cut:][::-1])
    )
    assert_close(one.model.state_dict(), other.model.state_dict(), rtol=0, atol=0)
    assert one.loss < other.loss


@pytest.mark.parametrize("architecture", ["gpt", "gru"])
def test_every_basis_gives_the_same_size(architecture):
    bases = "linear", "bspline", "chebyshev", kp.BSpline(9)
    models = [kp.text.fit_text(TEXT[:300], architecture, basis, context=4, time_limit=0).model for basis in bases]
    sizes = list(map(count_parameters, models))
    assert max(sizes) < 1.06 * min(sizes)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: kp.text.fit_text("short"), "at least 200 characters"),
        (lambda: kp.text.fit_text("a" * 300), "different characters, not 1"),
        (lambda: kp.text.fit_text(TEXT, "ngram", "relu"), "takes no basis"),
        (lambda: kp.text.fit_text(TEXT, basis="waves"), "basis must be one of"),
        (lambda: kp.text.fit_text(TEXT, width=4096), "parameters; the limit"),
        (lambda: kp.text.generate(MODELS["gru"](), "the Zoo"), "never seen the characters 'Z'"),
        (lambda: kp.text.generate(kp.KAN([1, 1])), "the model is a KAN"),
    ],
)
def test_refusals_name_the_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()

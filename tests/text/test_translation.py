import io

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import kanopy as kp
from kanopy.text.translation.beam_search import beam_search
from kanopy.text.translation.corpus import Batches, Corpus
from kanopy.text.translation.loss import smoothed_cross_entropy
from kanopy.text.translation.pieces import END, PADDING, START, UNKNOWN, Vocabulary, padded

WORDS = dict(zip(["one", "two", "three", "four", "$five^$"], ["eins", "zwei", "drei", "vier", "fünf"], strict=True))
generator = np.random.default_rng(0)
SENTENCES = [[word for word in WORDS if generator.random() < 0.7] or ["one"] for _ in range(300)]
PAIRS = [(" ".join(sentence), " ".join(map(WORDS.get, sentence))) for sentence in SENTENCES]
PIECES = Vocabulary.learn([side for pair in PAIRS for side in pair], 40).saved
MODELS = {
    "seq2seq": lambda basis: kp.text.RecurrentTranslator(PIECES, False, 8, 4, 2, basis=basis),
    "attention": lambda basis: kp.text.RecurrentTranslator(PIECES, True, 8, 4, basis=basis),
    "transformer": lambda basis: kp.text.TransformerTranslator(PIECES, 8, 4, 2, 2, basis=basis),
}
SOURCES = [[5, 6, END], [7, 8, 9, 10, 11, END], [END]]


@pytest.fixture(params=MODELS)
def model(request):
    return MODELS[request.param](None).eval().requires_grad_(False)


def test_neither_padding_nor_a_later_piece_changes_an_output(model):
    target = torch.randint(4, 20, (3, 6))
    together = model(padded(SOURCES), target)
    for row, source in enumerate(SOURCES):
        assert_close(together[row, :4], model(padded([source]), target[[row], :4])[0])


def test_the_state_stands_in_for_the_past(model):
    target, state, parts = torch.randint(4, 20, (3, 6)), model.read(padded(SOURCES)), []
    for part in target.split([1, 3, 2], 1):
        features, state = model.write(part, state)
        parts.append(model.logits(features))
    assert_close(torch.cat(parts, 1), model(padded(SOURCES), target))


@pytest.mark.parametrize("beam", [1, 3])
def test_the_search_equals_a_direct_loop(model, beam):
    def search(source):
        going, ended = [(0.0, [START])], []
        while going:
            offers = [
                (score + chance, [*written, piece])
                for score, written in going
                for piece, chance in enumerate(
                    model(padded([source]), padded([written]))[0, -1].log_softmax(0).tolist()
                )
                if piece not in (PADDING, UNKNOWN, START)
                and (len(written) > 1 if piece == END else len(written) < 2 * len(source) + 10)
            ]
            taken = sorted(offers, reverse=True)[: beam - len(ended)]
            ended += [(score / (len(written) - 1), written[1:-1]) for score, written in taken if written[-1] == END]
            going = [piece for piece in taken if piece[1][-1] != END]
        return max(ended)[1]

    model.double().embedding.weight[END] = model.embedding.weight[5:9].sum(0)  # so that some end early
    assert beam_search(model, padded(SOURCES), beam) == list(map(search, SOURCES))


@pytest.mark.parametrize("basis", ["linear", kp.Chebyshev(), kp.BSpline(3, domain=(-2, 3))])
@pytest.mark.parametrize("name", MODELS)
def test_a_saved_model_is_the_same(name, basis, tmp_path):
    kp.save(model := MODELS[name](basis), tmp_path / "m")
    inputs = padded(SOURCES), padded(SOURCES)
    assert np.array_equal(kp.predict(kp.load(tmp_path / "m"), inputs), kp.predict(model, inputs))


@pytest.mark.parametrize("architecture", ["attention", "transformer"])
def test_a_dictionary_is_learned_and_the_attention_is_drawn(architecture):
    pairs = [("one", " "), *PAIRS, ("two " * 300, "zwei")]
    result = kp.text.fit_translator(pairs, architecture, "bspline", width=32, layers=1, epochs=20)
    assert result.bleu > 80 and "first on line 1." in result.notes[0] and "first on line 302." in result.notes[1]
    translations = kp.text.translate(result.model, ["", "one  four $five^$", "six ☃"])
    assert translations[:2] == ["", "eins vier fünf"] and translations[2]
    assert result.model.vocabulary.unknown_characters(["four one", "☃ x"]) == "x☃"
    figure = kp.text.plot_attention(result.model, "one four $five^$")
    figure.savefig(io.BytesIO())
    np.testing.assert_allclose(figure.axes[0].images[0].get_array().sum(1), 1, rtol=1e-5)
    assert figure.axes[0].get_yticklabels()[0].get_text() == "eins"


def test_the_loss_and_its_gradient_are_torchs():
    logits, pieces = torch.randn(3, 6, 12, requires_grad=True), padded(SOURCES)
    theirs = torch.nn.functional.cross_entropy(logits.mT, pieces, ignore_index=PADDING, label_smoothing=0.1)
    assert_close(
        *([loss, torch.autograd.grad(3 * loss, logits)] for loss in (smoothed_cross_entropy(logits, pieces), theirs))
    )


def test_bleu_is_the_mean_precision_with_a_price_on_brevity():
    expected = 100 * np.exp(1 - 6 / 5) * (4 / 5 * 3 / 4 * 2 / 3 * 1 / 2) ** 0.25
    assert kp.text.bleu(["a b c d x"], ["a b c d e f"]) == pytest.approx(expected)
    assert kp.text.bleu(["一二三四十"], ["一二三四五六"]) == pytest.approx(expected)


@pytest.mark.parametrize("validation", [None, PAIRS[:5]])
def test_the_pairs_that_are_scored_have_no_other_use(validation):
    corpus = Corpus.of(PAIRS, validation, 0)
    assert corpus.test and not set(corpus.test) & {*corpus.train, *corpus.validation}
    rare = [(f"one {chr(0x4E00 + number)}", "eins") for number in range(90)]
    corpus = Corpus.of(rare, validation, 0)
    assert len(corpus.vocabulary.unknown_characters(source for source, _ in corpus.test)) == len(corpus.test) == 5


def test_neither_long_sources_nor_a_huge_line_swell_the_work():
    corpus = Corpus.of([("one " * 200, "ja")] * 3000 + [("".join(map(chr, range(0x4E00, 0x9000))), "nein")], None, 0)
    assert len(corpus.vocabulary) < 30 and "line 3001" in corpus.notes[0]
    assert max(source.numel() for source, *_ in Batches(corpus.train, corpus.vocabulary)) <= 3000


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: kp.text.fit_translator(PAIRS[:5]), "needs 10 pairs of sentences, but has 5"),
        (lambda: kp.text.fit_translator(PAIRS, validation=[("", "")]), "every validation pair"),
        (lambda: kp.text.translate(MODELS["attention"](None), ["one", "one " * 300]), "line 2 has 300 pieces"),
        (lambda: kp.text.plot_attention(MODELS["seq2seq"](None), "one"), "no attention"),
        (lambda: kp.text.translate(kp.KAN([1, 1]), []), "the model is a KAN"),
        (lambda: kp.text.bleu(["a"], []), "has 0 for 1"),
    ],
)
def test_refusals_name_the_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()

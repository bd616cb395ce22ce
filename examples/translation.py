"""One context vector, attention and a Transformer, as in the survey by Abramov, Gushchin and Sirenka (2024).

Each has KAN layers, and learns to put lists of English number words into German, from the last to the first.
"""

import numpy as np

import kanopy as kp

WORDS = {"one": "eins", "two": "zwei", "three": "drei", "four": "vier", "five": "fünf", "six": "sechs"}


def run(figure: str = "translation.png", epochs: int = 30) -> dict[str, float]:
    """BLEU on lists that were not taught."""
    generator = np.random.default_rng(0)
    lists = {tuple(generator.choice(list(WORDS), generator.integers(5, 11))): None for _ in range(1600)}
    pairs = [(" ".join(words), " ".join(WORDS[word] for word in words[::-1])) for words in lists]
    sources, references = zip(*pairs[:100], strict=True)

    scores = {}
    for architecture in "seq2seq", "attention", "transformer":
        model = kp.text.fit_translator(pairs[100:], architecture, "bspline", width=32, layers=1, epochs=epochs).model
        scores[architecture] = kp.text.bleu(kp.text.translate(model, sources), references)
        if architecture == "attention":
            kp.text.plot_attention(model, sources[0]).savefig(figure)
    return scores


if __name__ == "__main__":
    for architecture, score in run().items():
        print(f"{architecture}: BLEU {score:.1f}")

import numpy as np
import pytest
import torch
from sklearn.metrics import f1_score

import kanopy as kp
from kanopy.vision import ARCHITECTURES, ImageClassifier, fit_images, read_images


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_each_network_learns_the_digits_and_survives_saving(architecture, tmp_path):
    data = read_images()
    result = fit_images(data, architecture, epochs=6)
    kp.save(result.model, tmp_path / "m.kan")
    labels = kp.predict(kp.load(tmp_path / "m.kan"), data.test.pixels).argmax(1)
    assert result.accuracy == (labels == data.test.labels).mean() > (0.9 if architecture == "mlp" else 0.96)
    assert result.f1 == pytest.approx(f1_score(data.test.labels, labels, average="macro"))


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("shape", [(1, 1, 1), (3, 5, 37), (5, 40, 33)], ids=str)
def test_any_shape_of_image(architecture, shape):
    logits = ImageClassifier(architecture, shape, "abc")(255 * torch.rand(4, *shape))
    assert logits.shape == (4, 3) and logits.isfinite().all()


def test_the_architectures_that_saved_models_name_keep_their_sizes():
    sizes = {
        name: sum(parameter.numel() for parameter in ImageClassifier(name, (1, 28, 28), range(10)).parameters())
        for name in ARCHITECTURES
    }
    assert sizes == {"thesis": 49_162, "thesis-kan-head": 119_722, "deep": 479_082, "cnn": 49_890, "mlp": 49_362}


def test_the_test_images_have_no_part_in_training():
    data = read_images()
    first = fit_images(data, "mlp", 2).model.state_dict()
    np.negative(data.test.pixels, out=data.test.pixels)
    torch.testing.assert_close(fit_images(data, "mlp", 2).model.state_dict(), first, rtol=0, atol=0)

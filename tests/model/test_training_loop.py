import pytest
import torch
from torch import nn

import cubeturn
from cubeturn.core.errors import UserError
from cubeturn.model.training import loop
from cubeturn.model.training.configs import BUNDLED_CONFIGS
from cubeturn.model.training.loop import Batches, fit_network
from cubeturn.model.training.muon import orthogonalise
from cubeturn.model.weights_file import WEIGHTS_DIRECTORY, read_training_config


def sample_batch(rng):
    return {"x": torch.from_numpy(rng.normal(size=(64, 32))).float()}


def train_denoiser(checkpoint, interrupt_at_step=None):
    """Train a network to reproduce its input from a noisy copy. Return its weights and each step's loss."""
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(32, 32), nn.BatchNorm1d(32))
    losses = []

    def compute_losses(batch):
        if len(losses) == interrupt_at_step:
            raise KeyboardInterrupt
        loss = nn.functional.mse_loss(network(batch["x"] + 0.1 * torch.randn(64, 32)), batch["x"])
        losses.append(loss.item())
        yield loss

    fit_network(network, Batches(sample_batch, (1,), 60), compute_losses, 0.05, checkpoint)
    return network.state_dict(), losses


def test_resumed_training_is_identical_to_uninterrupted_training(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_INTERVAL_SECONDS", 0)
    expected_weights, losses = train_denoiser(tmp_path / "uninterrupted.safetensors")
    with pytest.raises(KeyboardInterrupt):
        train_denoiser(tmp_path / "interrupted.safetensors", interrupt_at_step=25)
    resumed_weights, resumed_losses = train_denoiser(tmp_path / "interrupted.safetensors")
    assert losses[-1] < losses[0] / 10
    assert resumed_losses == losses[25:]
    torch.testing.assert_close(resumed_weights, expected_weights, rtol=0, atol=0)


@pytest.mark.parametrize("shape", [(2, 32, 96), (2, 96, 32)])
def test_orthogonalise_returns_singular_values_near_one(shape):
    matrices = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    singular_values = torch.linalg.svdvals(orthogonalise(matrices))
    assert 0.6 < singular_values.min() < singular_values.max() < 1.25


@pytest.mark.slow
@pytest.mark.parametrize("model", ["rotation", "towers"])
def test_trained_weights_can_be_scored(study, tmp_path, model, shorten_training):
    weights = cubeturn.train(model, tmp_path / "trained", examples=20)
    first_bytes = weights.read_bytes()
    rows = cubeturn.score(study, str(weights)).responses
    assert set(rows["source"]) == {f"{model}.safetensors"}
    assert len(rows) == 64
    assert cubeturn.train(model, tmp_path / "trained", examples=20).read_bytes() == first_bytes
    with pytest.raises(UserError, match="another configuration"):
        cubeturn.train(model, tmp_path / "trained", examples=20, seed=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"variant": "siamese"}, "no variant 'siamese'"),
        ({"examples": 19}, "examples must be at least 20, got 19"),
        ({"seed": -1}, "seed must be at least 0, got -1"),
    ],
)
def test_train_rejects_an_invalid_option(tmp_path, options, message):
    with pytest.raises(UserError, match=message):
        cubeturn.train("towers", tmp_path, **options)


@pytest.mark.parametrize("model", BUNDLED_CONFIGS)
def test_bundled_weights_are_small_and_have_the_default_configuration(model):
    weights = WEIGHTS_DIRECTORY / f"{model}.safetensors"
    stored = read_training_config(weights)
    expected = BUNDLED_CONFIGS[model]
    assert weights.stat().st_size < 10_000_000
    assert [stored[key] for key in ("seed", "examples", "batch_size")] == [0, expected.examples, expected.batch_size]

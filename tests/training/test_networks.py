import pytest
import torch

from rigatino_training import checkpoints
from rigatino_training.networks import refiner
from rigatino_training.networks.generator import PRESETS, Generator


@pytest.fixture
def batch():
    torch.manual_seed(0)
    mask = torch.zeros(2, 1, 64, 64)
    mask[..., 16:40, 20:44] = 1
    return torch.rand(2, 3, 64, 64), mask


@pytest.mark.parametrize("preset", ["tiny", "large", "concatenation", "no-feedback"])
def test_generator_ignores_masked_pixels_and_keeps_the_others(batch, preset):
    image, mask = batch
    network = Generator(PRESETS[preset])
    output = network(image, mask)
    assert all(map(torch.equal, output, network(image * (1 - mask), mask), strict=True))
    assert torch.equal((output.fill + output.detail) * (1 - mask), image * (1 - mask))
    assert (output.scale > 0).all()


@pytest.mark.parametrize(("preset", "expected_equal"), [("tiny", False), ("no-feedback", True)])
def test_iterations_differ_only_with_feedback(batch, preset, expected_equal):
    network = Generator(PRESETS[preset])
    assert torch.equal(network(*batch).fill, network(*batch, 1).fill) == expected_equal


def test_added_stages_keep_the_output_and_receive_gradients(batch):
    shared = Generator(PRESETS["tiny"]).copy_with_stages(1)
    staged = shared.copy_with_stages(3)
    fill = staged(*batch).fill
    assert torch.allclose(fill, shared(*batch).fill, atol=1e-6)
    fill.sum().backward()
    for block in staged.later:
        assert block.from_previous_sixteenth.weight.grad.any()
        assert block.update.weight.grad.any()


@pytest.mark.parametrize(("preset", "expected_count"), [("shipped", 3.3e6), ("large", 11.6e6), ("paper", 101e6)])
def test_preset_has_the_documented_parameter_count(preset, expected_count):
    with torch.device("meta"):
        count = sum(parameter.numel() for parameter in Generator(PRESETS[preset]).parameters())
    assert count == pytest.approx(expected_count, rel=0.05)


@pytest.mark.parametrize("preset", refiner.PRESETS)
def test_refiner_changes_only_masked_pixels(batch, preset):
    image, mask = batch
    trunk = refiner.Refiner(refiner.PRESETS[preset]).run_trunk(image, 0.1 * mask + 0.01, mask)
    assert torch.equal(trunk.fill * (1 - mask), image * (1 - mask))
    assert (trunk.fill != image).sum() > 0.99 * 3 * mask.sum()
    assert (trunk.scale > 0).all()


@pytest.fixture
def bundled_refiner():
    return checkpoints.load_network(checkpoints.get_pretrained_path("refiner"), refiner.Refiner)[0]


@pytest.mark.parametrize("level", [0, 0.4, 1])
def test_adaptive_filter_keeps_a_flat_color_up_to_the_tile_border(bundled_refiner, level):
    image, mask = torch.full((1, 3, 64, 64), float(level)), torch.zeros(1, 1, 64, 64)
    mask[..., :20, :] = 1
    assert torch.allclose(bundled_refiner.run_trunk(image, 0.01 * mask + 0.001, mask).fill, image, atol=1e-5)


@pytest.mark.parametrize("is_transposed", [False, True])
def test_adaptive_filter_continues_fine_grain_across_a_crack(bundled_refiner, is_transposed):
    torch.manual_seed(0)
    target, mask = (0.5 + 0.05 * torch.randn(1, 1, 64, 1)).expand(1, 3, 64, 64), torch.zeros(1, 1, 64, 64)
    mask[..., 31:33] = 1
    if is_transposed:
        target, mask = target.mT, mask.mT
    proposal = target + mask * 0.5 * (0.5 - target)
    fill = bundled_refiner.run_trunk(proposal, 0.02 * mask + 0.001, mask).fill
    assert (fill - target).square().mean() < 0.7 * (proposal - target).square().mean()

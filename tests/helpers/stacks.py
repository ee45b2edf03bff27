"""Synthetic multispectral stacks with known ground truth."""

import cv2
import numpy as np

PIGMENT_COUNT = 12
NOISE_STD = 0.003


def get_wavelengths(band_count):
    return np.linspace(400, 1000, band_count)


def create_smooth_field(generator, shape, cell_size):
    cells = generator.standard_normal((shape[0] // cell_size + 2, shape[1] // cell_size + 2))
    return cv2.resize(cells, shape[::-1], interpolation=cv2.INTER_CUBIC)


def create_pigment_spectra(generator, wavelengths):
    """Return (PIGMENT_COUNT, C) reflectances, each with its own absorption edge and two absorption bands."""

    def draw(low, high):
        return generator.uniform(low, high, (PIGMENT_COUNT, 1))

    edge = 1 / (1 + np.exp((draw(430, 850) - wavelengths) / draw(12, 50)))
    spectra = draw(0.08, 0.6) * (1 - edge) + draw(0.3, 0.9) * edge
    for _ in range(2):
        spectra *= 1 - draw(0.2, 0.7) * np.exp(-(((wavelengths - draw(400, 1000)) / draw(30, 90)) ** 2))
    return spectra


def create_stack(photo, band_count=16, seed=0):
    """Return (H, W, band_count) float32 reflectances of a painting with the structure of the RGB `photo`.

    The stack has full rank: 12 pigments mix nonlinearly (Kubelka-Munk), retouched areas use other pigments for the
    same colors, an underdrawing shows only in infrared, and each band has independent noise.
    """
    generator, shape = np.random.default_rng(seed), photo.shape[:2]
    wavelengths = get_wavelengths(band_count)
    lab = cv2.cvtColor(photo.astype(np.float32) / 255, cv2.COLOR_RGB2LAB)
    palette = lab.reshape(-1, 3)[generator.integers(photo.size // 3, size=PIGMENT_COUNT)]
    squared_distances = ((lab[:, :, None] - palette) ** 2).sum(axis=3)
    abundances = (squared_distances + 60) ** -2.0
    abundances /= abundances.sum(axis=2, keepdims=True)

    def mix_pigments():
        spectra = create_pigment_spectra(generator, wavelengths)
        absorption = abundances @ ((1 - spectra) ** 2 / (2 * spectra))
        return 1 + absorption - np.sqrt(absorption**2 + 2 * absorption)

    is_retouched = create_smooth_field(generator, shape, 96) > 1.2
    stack = np.where(is_retouched[..., None], mix_pigments(), mix_pigments())
    stack *= 0.25 + 0.75 * lab[..., :1] / 100
    underdrawing = np.exp(-((create_smooth_field(generator, shape, 64) / 0.03) ** 2))
    stack *= 1 - 0.4 * underdrawing[..., None] * np.clip((wavelengths - 750) / 250, 0, 1)
    return (stack + generator.normal(0, NOISE_STD, stack.shape)).clip(0, 1).astype(np.float32)


def quantize(stack, dtype=np.uint16):
    return np.rint(stack * np.iinfo(dtype).max).astype(dtype)

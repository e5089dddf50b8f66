"""Tone mapping from BT.2100 (PQ and HLG) to BT.709. Signals are (..., 3), from 0 to 1."""

import numpy as np

REFERENCE_WHITE_NITS = 203  # BT.2408
BT2020_TO_BT709 = np.array(  # BT.2407
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], np.float32
)
HLG_A = 0.17883277
HLG_B = 0.28466892
HLG_C = 0.55991073
KNEE = 0.75  # of reference white; brighter light is compressed rather than clipped


def pq_to_sdr(signal: np.ndarray) -> np.ndarray:
    return _to_sdr(10000 * pq_to_light(signal))


def hlg_to_sdr(signal: np.ndarray) -> np.ndarray:
    # On each channel rather than on luminance, which would pale the colours.
    return _to_sdr(1000 * hlg_to_light(signal) ** 1.2)


def pq_to_light(signal: np.ndarray) -> np.ndarray:
    power = signal ** (32 / 2523)
    return (np.maximum(power - 107 / 128, 0) / (2413 / 128 - 2392 / 128 * power)) ** (8192 / 1305)


def light_to_pq(light: np.ndarray) -> np.ndarray:
    power = light ** (1305 / 8192)
    return ((107 / 128 + 2413 / 128 * power) / (1 + 2392 / 128 * power)) ** (2523 / 32)


def hlg_to_light(signal: np.ndarray) -> np.ndarray:
    bright = (np.exp((signal - HLG_C) / HLG_A) + HLG_B) / 12
    return np.where(signal <= 0.5, signal**2 / 3, bright)


def light_to_hlg(light: np.ndarray) -> np.ndarray:
    bright = HLG_A * np.log(np.maximum(12 * light, 1) - HLG_B) + HLG_C
    return np.where(light <= 1 / 12, np.sqrt(3 * light), bright)


def _to_sdr(nits: np.ndarray) -> np.ndarray:
    light = np.maximum(nits @ BT2020_TO_BT709.T / REFERENCE_WHITE_NITS, 0)
    # Scaling the three channels alike keeps the hue.
    peak = np.maximum(light.max(axis=-1, keepdims=True), KNEE)
    light *= (KNEE + (1 - KNEE) * np.tanh((peak - KNEE) / (1 - KNEE))) / peak
    return np.rint(255 * light ** (1 / 2.4)).astype(np.uint8)

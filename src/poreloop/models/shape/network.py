"""A small convolutional network on outlines, and how it learns. It is plain NumPy, and has 26,000 weights."""

from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

FLAGS = 2  # inputs beside the outline: whether the blockade is whole, and whether it is shown backwards

_CHANNELS = (16, 24, 32, 48)
_HIDDEN = 64
_FIRST_TAPS, _FIRST_STRIDE, _TAPS = 12, 2, 5
_MOMENTUM, _DECAY, _BIAS_RATE = 0.9, 0.05, 0.3


def layer_shapes(outputs: int) -> list[tuple[int, int]]:
    """Inputs and outputs of the convolutions and the two dense layers."""
    convolutions = [(_FIRST_TAPS, _CHANNELS[0]), *((_TAPS * before, after) for before, after in pairwise(_CHANNELS))]
    return [*convolutions, (3 * _CHANNELS[-1] + FLAGS, _HIDDEN), (_HIDDEN, outputs)]


class Network(NamedTuple):
    weights: list[np.ndarray]
    biases: list[np.ndarray]

    @classmethod
    def untrained(cls, outputs: int, rng: np.random.Generator) -> "Network":
        weights = [rng.normal(0, (1.5 / shape[0]) ** 0.5, shape).astype(np.float32) for shape in layer_shapes(outputs)]
        weights[0] *= 2  # an outline is small
        weights[-1] *= 0.1
        return cls(weights, [np.zeros(each.shape[1], np.float32) for each in weights])

    def run(self, outlines: np.ndarray, flags: np.ndarray, tape: list[Any] | None = None) -> np.ndarray:
        """The outputs for each outline. `tape` collects what `gradients` needs."""
        values = outlines[:, :, None]
        for layer in range(len(_CHANNELS)):
            windows = _windows(values, _TAPS, 1) if layer else _windows(values, _FIRST_TAPS, _FIRST_STRIDE)
            pairs = (windows @ self.weights[layer]).reshape(len(outlines), -1, 2, _CHANNELS[layer])
            values = np.maximum(pairs[:, :, 0], pairs[:, :, 1])
            values += self.biases[layer]
            np.maximum(values, 0, out=values)
            if tape is not None:
                tape.append((windows, pairs[:, :, 0] > pairs[:, :, 1], values))
        # Of each pattern: whether it occurs, how often, and how late.
        moments = (_moments(values.shape[1]) @ values).reshape(len(values), -1)
        pooled = np.concatenate([values.max(1), moments, flags], 1)
        hidden = np.maximum(pooled @ self.weights[-2] + self.biases[-2], 0)
        if tape is not None:
            tape.append((pooled, hidden))
        return hidden @ self.weights[-1] + self.biases[-1]

    def gradients(self, tape: list[Any], slopes: np.ndarray) -> "Network":
        """Of a loss that has these `slopes` in the outputs."""
        *convolutions, (pooled, hidden) = tape
        found = [(hidden.T @ slopes, slopes.sum(0))]
        slopes = (slopes @ self.weights[-1].T) * (hidden > 0)
        found.append((pooled.T @ slopes, slopes.sum(0)))
        values = convolutions[-1][2]
        count, length, channels = values.shape
        slopes = (slopes @ self.weights[-2][:-FLAGS].T).reshape(count, 3, channels)
        slopes = (values == pooled[:, None, :channels]) * slopes[:, :1] + _moments(length).T @ slopes[:, 1:]
        for layer, (windows, first_won, values) in reversed(list(enumerate(convolutions))):
            slopes = slopes * (values > 0)
            count, length, channels = values.shape
            pairs = np.empty((count, length, 2, channels), np.float32)
            pairs[:, :, 0] = won = slopes * first_won
            pairs[:, :, 1] = slopes - won
            flat = pairs.reshape(-1, channels)
            found.append((windows.T @ flat, np.ones(len(flat), np.float32) @ flat))
            if layer:
                turned = self.weights[layer].reshape(_TAPS, -1, channels)[::-1].mT.reshape(_TAPS * channels, -1)
                slopes = (_windows(flat.reshape(count, -1, channels), _TAPS, 1) @ turned).reshape(count, 2 * length, -1)
        return Network([weights for weights, _ in found[::-1]], [biases for _, biases in found[::-1]])


class Learner:
    """Momentum, with each step made orthogonal (the Muon method), which suits training that must end in seconds."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._momenta = Network(*([np.zeros_like(each) for each in part] for part in network))

    def step(self, gradients: Network, rate: float) -> None:
        for weights, momentum, gradient in zip(self._network[0], self._momenta[0], gradients[0], strict=True):
            momentum *= _MOMENTUM
            momentum += gradient
            weights -= rate * (_orthogonal(gradient + _MOMENTUM * momentum) + _DECAY * weights)
        for biases, momentum, gradient in zip(self._network[1], self._momenta[1], gradients[1], strict=True):
            momentum *= _MOMENTUM
            momentum += gradient
            biases -= rate * _BIAS_RATE * momentum / (np.linalg.norm(momentum) + 1e-9)


def _orthogonal(matrix: np.ndarray) -> np.ndarray:
    """Brings all singular values near 1, by four Newton-Schulz steps."""
    if len(matrix) > matrix.shape[1]:
        return _orthogonal(matrix.T).T
    matrix = matrix / (np.linalg.norm(matrix) + 1e-9)
    for _ in range(4):
        square = matrix @ matrix.T
        matrix = 3.4445 * matrix + (2.0315 * square @ square - 4.775 * square) @ matrix
    return matrix


def _windows(values: np.ndarray, taps: int, stride: int) -> np.ndarray:
    """A row for each window of outline × time × channel, so that a convolution is one matrix product."""
    count, length, channels = values.shape
    padded = np.zeros((count, length + taps - stride, channels), np.float32)
    padded[:, (taps - stride) // 2 :][:, :length] = values
    strides = padded.strides[0], stride * padded.strides[1], padded.itemsize
    windows = np.ndarray((count, length // stride, taps * channels), np.float32, padded, 0, strides)
    return np.ascontiguousarray(windows).reshape(-1, taps * channels)


@cache
def _moments(length: int) -> np.ndarray:
    return np.array([np.ones(length), np.linspace(-2, 2, length)], np.float32) / length

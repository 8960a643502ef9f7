"""A direction from calm to intense in CLIP's embedding space, and its blend into a linear read-out.

In OASIS, high arousal is mostly injury, so a ridge regression alone does not read a battle as intense.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from vgmc.training.vision.linear_probe import Linear

# Only the adjective varies, so that the subject cancels in the difference.
_INTENSE_PHRASES = (
    "an intense scene",
    "an exciting scene",
    "a frightening scene",
    "a violent scene",
    "a thrilling scene",
)
_CALM_PHRASES = ("a calm scene", "a quiet scene", "a boring scene", "a still scene", "a dull scene")
_AXIS_WEIGHT = 0.5
_HEAD_SIZE = 64


def compute_intensity_axis(tensors: Mapping[str, np.ndarray], vocabulary: Mapping[str, int]) -> np.ndarray:
    """Return the mean embedding of the intense phrases less that of the calm ones. `tensors` is CLIP's checkpoint."""

    def compute_mean(phrases: Sequence[str]) -> np.ndarray:
        return np.mean([embed_text(tensors, tokenize_phrase(phrase, vocabulary)) for phrase in phrases], axis=0)

    return compute_mean(_INTENSE_PHRASES) - compute_mean(_CALM_PHRASES)


def blend_arousal(readout: Linear, axis: np.ndarray, features: np.ndarray) -> Linear:
    """Return `readout` with its arousal blended with `axis`, rescaled to the same mean and spread on `features`."""
    weight, bias = (array.copy() for array in readout)
    ridge_weight = readout[0][:, 1]
    scaled_axis = axis * (features @ ridge_weight).std() / (features @ axis).std()
    weight[:, 1] += _AXIS_WEIGHT * (scaled_axis - ridge_weight)
    bias[1] += features.mean(axis=0) @ (ridge_weight - weight[:, 1])
    return weight, bias


def tokenize_phrase(phrase: str, vocabulary: Mapping[str, int]) -> list[int]:
    """Return the token ids of `phrase`. Raises KeyError unless each of its words is one token of `vocabulary`."""
    tokens = ["<|startoftext|>", *(f"{word}</w>" for word in phrase.split()), "<|endoftext|>"]
    return [vocabulary[token] for token in tokens]


def embed_text(tensors: Mapping[str, np.ndarray], token_ids: list[int]) -> np.ndarray:
    """Run CLIP's text tower in float32, and return the unit-length embedding of `token_ids`."""

    def load_parameters(name: str) -> tuple[Tensor, Tensor]:
        return torch.tensor(tensors[f"text_model.{name}.weight"]), torch.tensor(tensors[f"text_model.{name}.bias"])

    def apply_linear(name: str, x: Tensor) -> Tensor:
        return functional.linear(x, *load_parameters(name))

    def apply_norm(name: str, x: Tensor) -> Tensor:
        return functional.layer_norm(x, x.shape[-1:], *load_parameters(name))

    token_embeddings = tensors["text_model.embeddings.token_embedding.weight"][token_ids]
    x = torch.tensor(token_embeddings + tensors["text_model.embeddings.position_embedding.weight"][: len(token_ids)])
    layer_count = sum(name.startswith("text_model.") and name.endswith("fc1.bias") for name in tensors)
    for index in range(layer_count):
        layer = f"encoder.layers.{index}"
        normed = apply_norm(f"{layer}.layer_norm1", x)
        queries, keys, values = (  # (heads, tokens, _HEAD_SIZE)
            apply_linear(f"{layer}.self_attn.{letter}_proj", normed).unflatten(1, (-1, _HEAD_SIZE)).transpose(0, 1)
            for letter in "qkv"
        )
        attended = functional.scaled_dot_product_attention(queries, keys, values, is_causal=True)
        x = x + apply_linear(f"{layer}.self_attn.out_proj", attended.transpose(0, 1).flatten(1))
        hidden = apply_linear(f"{layer}.mlp.fc1", apply_norm(f"{layer}.layer_norm2", x))
        x = x + apply_linear(f"{layer}.mlp.fc2", functional.gelu(hidden))
    embedding = tensors["text_projection.weight"] @ apply_norm("final_layer_norm", x)[-1].numpy()
    return np.asarray(embedding / np.linalg.norm(embedding))

"""The Music Transformer of Sulun, Davies and Viana. Attribute names are the checkpoint's state dict keys."""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, pad

from vgmc.compose.thesis.inference import MAX_DISTANCE, ModelConfig
from vgmc.compose.thesis.tokenizer import VOCABULARY

Attend = Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]
"""Computes attention from [1, tokens, width] queries, keys and values, and the layer's relative embeddings."""


class Attention(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        self.Wq, self.Wk, self.Wv, self.fc = (nn.Linear(config.width, config.width) for _ in range(4))
        self.E = nn.Parameter(torch.randn(MAX_DISTANCE, config.head_size))

    def forward(self, states: Tensor, attend: Attend) -> Tensor:
        scale = math.sqrt(self.config.head_size)
        # The export folds these into one matrix, which saves operations in each decode step.
        weight = torch.cat([self.Wq.weight / scale, self.Wk.weight, self.Wv.weight])
        bias = torch.cat([self.Wq.bias / scale, self.Wk.bias, self.Wv.bias])
        queries, keys, values = linear(states, weight, bias).split(self.config.width, 2)
        return self.fc(attend(queries, keys, values, self.E))


class Layer(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.rga = Attention(config)
        self.FFN_pre = nn.Linear(config.width, config.inner_width)
        self.FFN_suf = nn.Linear(config.inner_width, config.width)
        self.layernorm1, self.layernorm2 = (nn.LayerNorm(config.width, eps=1e-6) for _ in range(2))

    def forward(self, states: Tensor, attend: Attend) -> Tensor:
        states = self.layernorm1(states + self.rga(states, attend))
        return self.layernorm2(states + self.FFN_suf(self.FFN_pre(states).relu()))


class Network(nn.Module):
    sinusoids: Tensor

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        self.embedding = nn.Embedding(len(VOCABULARY), config.width - config.mood_width)
        self.fc_condition = nn.Linear(2, config.mood_width) if config.mood_width else None
        self.enc_layers = nn.ModuleList(Layer(config) for _ in range(config.layers))
        self.fc = nn.Linear(config.width, len(VOCABULARY))
        self.register_buffer("sinusoids", _compute_sinusoids(config), persistent=False)

    def forward(self, tokens: Tensor, positions: Tensor, mood: Tensor, attend: Callable[..., Tensor]) -> Tensor:
        """Return the logits after each token. `attend` is an Attend that takes the layer index first."""
        states = self.embedding(tokens) * math.sqrt(self.embedding.embedding_dim)
        if self.fc_condition is not None:
            # Not as a matrix product, which the quantiser would round, and the mood with it.
            projected = (self.fc_condition.weight * mood).sum(1) + self.fc_condition.bias
            states = torch.cat([states, projected.expand(states.shape[0], -1)], 1)
        states = (states + self.sinusoids[positions])[None]
        for index, layer in enumerate(self.enc_layers):
            states = layer(states, partial(attend, index))
        return self.fc(states)[0]

    @torch.inference_mode()
    def compute_uncached_logits(self, tokens: list[int], valence: float, arousal: float) -> Tensor:
        """Return [tokens, vocabulary] logits without a KV cache, as the reference implementation does."""
        mood = torch.tensor([valence, arousal]).float()
        return self(torch.tensor(tokens), torch.arange(len(tokens)), mood, attend_uncached)


def compute_relative_scores(queries: Tensor, embeddings: Tensor, head_count: int, new_count: int) -> Tensor:
    """Return [heads, new, total] scores of `queries`, [heads, new, head size], which are the last of `total` tokens.

    `embeddings` has a row for each distance from `total` - 1 down to 0. Scores of future keys are arbitrary.
    The counts are arguments because a traced graph would read them from `queries` again in every layer.
    """
    # Skewing moves each row left, so that its distance of 0 falls on the query's own key.
    padded = pad(queries @ embeddings.T, (1, 0))
    return padded.reshape(head_count, -1)[:, new_count:].reshape(head_count, new_count, -1)


def attend_uncached(_layer: int, queries: Tensor, keys: Tensor, values: Tensor, table: Tensor) -> Tensor:
    count = queries.shape[1]
    queries, keys, values = (
        tensor.view(count, -1, table.shape[1]).transpose(0, 1) for tensor in (queries, keys, values)
    )
    mask = torch.full((count, count), -math.inf).triu(1)
    relative = compute_relative_scores(queries, table[-count:], len(queries), count)
    mixed = (queries @ keys.mT + relative + mask).softmax(-1) @ values
    return mixed.transpose(0, 1).reshape(1, count, -1)


def _compute_sinusoids(config: ModelConfig) -> Tensor:
    """Sine on even channels and cosine on odd: [window, width]."""
    channels = torch.arange(config.width, dtype=torch.float64, device="cpu")
    angles = torch.arange(config.window, device="cpu")[:, None] * 10_000 ** (-(channels - channels % 2) / config.width)
    return torch.where(channels % 2 == 0, angles.sin(), angles.cos()).float()

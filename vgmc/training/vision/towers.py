"""The image towers of CLIP and SigLIP, for export as graphs without weights. `vgmc.models.installer` fills them.

Parameters have the names of the published checkpoints.
"""

import math
from typing import Any

import torch
from torch import Tensor, nn

from vgmc.vision.preprocessing import SQUARE_SIDE

WIDTH = 768
_HEAD_COUNT = 12
_LAYER_COUNT = 12
_CLIP_PATCH_SIDE = 32
_CLIP_EMBEDDING_SIZE = 512
_CLIP_PIXEL_MEAN = (0.48145466, 0.4578275, 0.40821073)
_CLIP_PIXEL_STD = (0.26862954, 0.26130258, 0.27577711)
_CLIP_EPSILON = 1e-5
_SIGLIP_PATCH_SIDE = 16
_SIGLIP_EPSILON = 1e-6


class _Int8Product(torch.autograd.Function):
    @staticmethod
    def forward(_context: Any, x: Tensor, weight: Tensor, scale: Tensor) -> Tensor:
        return x @ (weight * scale)

    @staticmethod
    def symbolic(graph: Any, x: Any, weight: Any, scale: Any) -> Any:
        product = graph.op("com.microsoft::DynamicQuantizeMatMul", x, weight, scale)
        return product.setType(x.type().with_sizes([None, weight.type().sizes()[1]]))


class Int8Linear(nn.Module):
    weight: Tensor
    scale: Tensor

    def __init__(self, inputs: int = WIDTH, outputs: int = WIDTH, by_token: bool = False) -> None:
        super().__init__()
        self.register_buffer("weight", torch.zeros(inputs, outputs, dtype=torch.int8))
        self.register_buffer("scale", torch.zeros(outputs))
        self.bias = nn.Parameter(torch.zeros(outputs))
        self.by_token = by_token

    def forward(self, x: Tensor) -> Tensor:
        if not self.by_token:
            return _Int8Product.apply(x, self.weight, self.scale) + self.bias
        # A few tokens have values hundreds of times larger. With one shared scale the others would round to zero.
        peak = x.amax(dim=-1, keepdim=True).clamp(min=0.2)
        return _Int8Product.apply(x / peak, self.weight, self.scale) * peak + self.bias


class _Attention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.q_proj, self.k_proj, self.v_proj, self.out_proj = (Int8Linear() for _ in range(4))

    def forward(self, query_input: Tensor, x: Tensor) -> Tensor:
        """query_input: (queries, WIDTH). x: (tokens, WIDTH)."""
        size = WIDTH // _HEAD_COUNT
        queries = (self.q_proj(query_input) / math.sqrt(size)).reshape(-1, _HEAD_COUNT, size).permute(1, 0, 2)
        keys = self.k_proj(x).reshape(-1, _HEAD_COUNT, size).permute(1, 2, 0)
        values = self.v_proj(x).reshape(-1, _HEAD_COUNT, size).permute(1, 0, 2)
        return self.out_proj(((queries @ keys).softmax(dim=2) @ values).permute(1, 0, 2).reshape(-1, WIDTH))


class _FeedForward(nn.Module):
    def __init__(self, gelu_approximation: str) -> None:
        super().__init__()
        self.fc1 = Int8Linear(WIDTH, 4 * WIDTH)
        self.activation = nn.GELU(gelu_approximation)
        self.fc2 = Int8Linear(4 * WIDTH, WIDTH, by_token=True)

    def forward(self, x: Tensor) -> Tensor:
        return self.fc2(self.activation(self.fc1(x)))


class _EncoderLayer(nn.Module):
    def __init__(self, epsilon: float, gelu_approximation: str, is_first_token_only: bool = False) -> None:
        """With `is_first_token_only`, the output of the other tokens is not computed."""
        super().__init__()
        self.layer_norm1 = nn.LayerNorm(WIDTH, epsilon)
        self.layer_norm2 = nn.LayerNorm(WIDTH, epsilon)
        self.self_attn = _Attention()
        self.mlp = _FeedForward(gelu_approximation)
        self.is_first_token_only = is_first_token_only

    def forward(self, x: Tensor) -> Tensor:
        normed = self.layer_norm1(x)
        if self.is_first_token_only:
            x = x[:1] + self.self_attn(normed[:1], normed)
        else:
            x = x + self.self_attn(normed, normed)
        return x + self.mlp(self.layer_norm2(x))


class _AttentionPool(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.probe = nn.Parameter(torch.zeros(1, WIDTH))
        self.attention = _Attention()
        self.layernorm = nn.LayerNorm(WIDTH, _SIGLIP_EPSILON)
        self.mlp = _FeedForward("tanh")

    def forward(self, x: Tensor) -> Tensor:
        pooled = self.attention(self.probe, x)
        return pooled + self.mlp(self.layernorm(pooled))


class _PatchEmbeddings(nn.Module):
    def __init__(self, patch_side: int, has_class_token: bool, has_bias: bool) -> None:
        super().__init__()
        self.patch_embedding = nn.Conv2d(3, WIDTH, patch_side, patch_side, bias=has_bias)
        self.class_embedding = nn.Parameter(torch.zeros(WIDTH)) if has_class_token else None
        self.position_embedding = nn.Embedding((SQUARE_SIDE // patch_side) ** 2 + int(has_class_token), WIDTH)

    def forward(self, image: Tensor) -> Tensor:
        """image: (1, side, side, 3), normalised. Returns (tokens, WIDTH)."""
        tokens = self.patch_embedding(image.permute(0, 3, 1, 2)).reshape(WIDTH, -1).T
        if self.class_embedding is not None:
            tokens = torch.cat([self.class_embedding[None], tokens])
        return tokens + self.position_embedding.weight


class ImageTower(nn.Module):
    """Maps one image to its mood and its features: the unit-length embedding less `centre`."""

    def __init__(self, embedding_size: int) -> None:
        super().__init__()
        self.centre = nn.Parameter(torch.zeros(embedding_size))
        self.readout = nn.Linear(embedding_size, 2)

    def embed_image(self, pixels: Tensor) -> Tensor:
        """pixels: (1, side, side, 3), from 0 to 255. Returns (1, embedding_size)."""
        raise NotImplementedError

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        embedding = self.embed_image(pixels.float())
        features = embedding / embedding.square().sum().sqrt() - self.centre
        return self.readout(features), features


class ClipTower(ImageTower):
    """ViT-B/32. The embedding is a projection of the class token."""

    def __init__(self, layer_count: int = _LAYER_COUNT) -> None:
        super().__init__(_CLIP_EMBEDDING_SIZE)
        layers = (_EncoderLayer(_CLIP_EPSILON, "none", index == layer_count - 1) for index in range(layer_count))
        self.embeddings = _PatchEmbeddings(_CLIP_PATCH_SIDE, has_class_token=True, has_bias=False)
        self.pre_layrnorm = nn.LayerNorm(WIDTH, _CLIP_EPSILON)  # the checkpoint's spelling
        self.encoder = nn.ModuleDict({"layers": nn.Sequential(*layers)})
        self.post_layernorm = nn.LayerNorm(WIDTH, _CLIP_EPSILON)
        self.visual_projection = nn.Linear(WIDTH, _CLIP_EMBEDDING_SIZE, bias=False)

    def embed_image(self, pixels: Tensor) -> Tensor:
        tokens = self.embeddings((pixels / 255 - torch.tensor(_CLIP_PIXEL_MEAN)) / torch.tensor(_CLIP_PIXEL_STD))
        return self.visual_projection(self.post_layernorm(self.encoder["layers"](self.pre_layrnorm(tokens))))


class SiglipTower(ImageTower):
    """ViT-B/16. The embedding is pooled by attention."""

    def __init__(self, layer_count: int = _LAYER_COUNT) -> None:
        super().__init__(WIDTH)
        layers = (_EncoderLayer(_SIGLIP_EPSILON, "tanh") for _ in range(layer_count))
        self.embeddings = _PatchEmbeddings(_SIGLIP_PATCH_SIDE, has_class_token=False, has_bias=True)
        self.encoder = nn.ModuleDict({"layers": nn.Sequential(*layers)})
        self.post_layernorm = nn.LayerNorm(WIDTH, _SIGLIP_EPSILON)
        self.head = _AttentionPool()

    def embed_image(self, pixels: Tensor) -> Tensor:
        return self.head(self.post_layernorm(self.encoder["layers"](self.embeddings(pixels / 127.5 - 1))))

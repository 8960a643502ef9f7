"""The Music Transformer: a trunk over events, chained heads for the next note, and heads that plan a bar."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from vgmc.compose.transformer.encoding import (
    BAR_LINE,
    EVENT_SIZES,
    GIVEN_SIZES,
    HEAD_SIZE,
    KV_HEADS,
    PITCH_COUNT,
    PLAN_SIZES,
    Condition,
    Event,
)
from vgmc.models.store import read_manifest
from vgmc.training.weights import load_weights

_BLOCK_SIZE = 64  # queries in one block of training's attention; every window is a multiple of it
# Takes a layer's index, its queries and keys before rotation, and its values. Each has its heads concatenated.
Attend = Callable[[int, Tensor, Tensor], Tensor]


@dataclass(frozen=True)
class NetworkShape:
    width: int = 384
    windows: tuple[int, ...] = (64, 512, 64, 2048, 64, 512)  # events that each layer attends to, its own included


def normalize(x: Tensor) -> Tensor:
    ones = torch.ones(x.shape[-1], device=x.device)  # without a weight, the graph allocates one on every run
    return functional.rms_norm(x.float(), ones.shape, ones, 1e-6).to(x.dtype)


def activate(x: Tensor) -> Tensor:
    """GELU by its sigmoid approximation."""
    return x * torch.sigmoid(1.702 * x)


class FieldEmbedding(nn.Module):
    """The sum of one embedding for each field of a row."""

    offsets: Tensor

    def __init__(self, sizes: Sequence[int], width: int, scale: float = 1.0) -> None:
        super().__init__()
        self.table = nn.Parameter(torch.randn(sum(sizes), width) * scale / math.sqrt(len(sizes)))
        self.register_buffer("offsets", torch.tensor([0, *accumulate(sizes)][:-1]), persistent=False)

    def embed_fields(self, rows: Tensor) -> Tensor:
        return functional.embedding(rows + self.offsets, self.table)

    def forward(self, rows: Tensor) -> Tensor:
        if not self.training:
            return self.embed_fields(rows).sum(-2)
        # The same sum as a product, whose gradient is several times faster than a scatter-add.
        selected = torch.zeros(*rows.shape[:-1], len(self.table), device=rows.device)
        return (selected.scatter(-1, rows + self.offsets, 1.0) @ self.table).float()


class FeedForward(nn.Module):
    def __init__(self, width: int, hidden: int, outputs: int) -> None:
        super().__init__()
        self.up = nn.Linear(width, hidden, bias=False)
        self.down = nn.Linear(hidden, outputs, bias=False)
        nn.init.zeros_(self.down.weight)

    def forward(self, x: Tensor) -> Tensor:
        return self.down(activate(self.up(normalize(x))))


class Layer(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.heads = width // HEAD_SIZE
        self.qkv = nn.Linear(width, width + 2 * KV_HEADS * HEAD_SIZE, bias=False)
        self.sharpness = nn.Parameter(torch.full((self.heads, 1), 1.4))
        self.out = nn.Linear(width, width, bias=False)
        self.feed_forward = FeedForward(width, 4 * width, width)
        self.dropout = nn.Dropout(0.0)
        nn.init.zeros_(self.out.weight)

    def forward(self, x: Tensor, index: int, attend: Attend) -> Tensor:
        queries_keys, values = self.qkv(normalize(x)).split(
            [(self.heads + KV_HEADS) * HEAD_SIZE, KV_HEADS * HEAD_SIZE], -1
        )
        gains = torch.cat([self.sharpness / math.sqrt(HEAD_SIZE), self.sharpness.new_ones(KV_HEADS, 1)])
        queries_keys = (normalize(queries_keys.unflatten(-1, (-1, HEAD_SIZE))) * gains).flatten(-2)
        x = x + self.dropout(self.out(attend(index, queries_keys, values)))
        return x + self.dropout(self.feed_forward(x))


def select_chord(onsets: Tensor, conditions: Tensor) -> Tensor:
    is_late = onsets >= conditions[..., Condition.HALF]
    return torch.where(is_late, conditions[..., Condition.SECOND_CHORD], conditions[..., Condition.CHORD])


class Trunk(nn.Module):
    bands: Tensor
    unplanned: Tensor

    def __init__(self, shape: NetworkShape) -> None:
        super().__init__()
        self.windows = shape.windows
        quarter = shape.width // 4
        # An event also holds the one before it, so that a single layer can find "what followed this last time".
        self.event = FieldEmbedding((*EVENT_SIZES, 12, *EVENT_SIZES[:3], PLAN_SIZES[0] + 1), shape.width - quarter)
        self.condition = FieldEmbedding((*(size + 1 for size in PLAN_SIZES[1:]), *GIVEN_SIZES), quarter, 0.7)
        self.feeling = nn.Linear(4, quarter, bias=False)
        self.layers = nn.ModuleList(Layer(shape.width) for _ in shape.windows)
        # Additive masks for one block of queries over the keys up to its end: [layers, queries, keys]
        distance = torch.arange(_BLOCK_SIZE)[:, None] - torch.arange(-max(shape.windows), _BLOCK_SIZE)
        is_masked = (distance < 0) | (distance >= torch.tensor(shape.windows)[:, None, None])
        self.register_buffer("bands", is_masked * -1e4, persistent=False)
        self.register_buffer("unplanned", torch.tensor(PLAN_SIZES), persistent=False)

    def forward(
        self, events: Tensor, previous: Tensor, conditions: Tensor, continuous: Tensor, attend: Attend
    ) -> Tensor:
        onsets = events[..., Event.ONSET]
        chord = select_chord(onsets, conditions).unsqueeze(-1)
        plan = torch.cat([chord, conditions[..., 1 : Condition.METRE]], -1)
        plan = torch.where((onsets == BAR_LINE).unsqueeze(-1), self.unplanned, plan)  # a bar event precedes its plan
        pitch_class = events[..., Event.PITCH, None] % 12
        event = self.event(torch.cat([events, pitch_class, previous[..., :3], plan[..., :1]], -1))
        given_conditions = conditions[..., Condition.METRE : Condition.HALF]
        x = torch.cat(
            [event, self.condition(torch.cat([plan[..., 1:], given_conditions], -1)) + self.feeling(continuous)], -1
        )
        for index, layer in enumerate(self.layers):
            x = layer(x, index, attend)
        return normalize(x)

    def attend_banded(self, rotation: Tensor, index: int, queries_keys: Tensor, values: Tensor) -> Tensor:
        """Attention over whole sequences, [batch, events, width], in blocks that skip what is masked."""
        queries, keys, values = split_heads(rotation, queries_keys, values)
        window = self.windows[index]
        batch, length, heads, _ = queries.shape
        if queries.is_cuda and window > _BLOCK_SIZE:
            return _attend_fused(queries, keys, values, window).flatten(-2)
        # The queries that share a key head go together: [batch, KV_HEADS, blocks, group × _BLOCK_SIZE, HEAD_SIZE].
        queries = queries.reshape(batch, -1, _BLOCK_SIZE, KV_HEADS, heads // KV_HEADS, HEAD_SIZE)
        queries = queries.permute(0, 3, 1, 4, 2, 5).flatten(3, 4)
        band = self.bands[index, :, max(self.windows) - window :].repeat(heads // KV_HEADS, 1)
        keys, values = (tensor.transpose(1, 2).unflatten(2, (-1, _BLOCK_SIZE)) for tensor in (keys, values))
        if window == _BLOCK_SIZE:  # one product serves every block, each with the block before it
            keys, values = (torch.cat([tensor.roll(1, 2), tensor], 3) for tensor in (keys, values))
            is_wrapped = torch.arange(length // _BLOCK_SIZE * 2 * _BLOCK_SIZE, device=band.device) < _BLOCK_SIZE
            attended = _attend(queries, keys, values, band - 1e4 * is_wrapped.view(-1, 1, 2 * _BLOCK_SIZE))
        else:
            blocks = []
            key_blocks, value_blocks = keys.unbind(2), values.unbind(2)
            for block, block_queries in enumerate(queries.unbind(2)):
                visible = slice(max(0, block - window // _BLOCK_SIZE), block + 1)
                keys, values = torch.cat(key_blocks[visible], 2), torch.cat(value_blocks[visible], 2)
                blocks.append(_attend(block_queries, keys, values, band[:, -keys.shape[2] :]))
            attended = torch.stack(blocks, 2)
        return attended.unflatten(3, (-1, _BLOCK_SIZE)).permute(0, 2, 4, 1, 3, 5).reshape(batch, length, -1)


def split_heads(rotation: Tensor, queries_keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the rotated queries and keys, and the values: each [..., events, heads, HEAD_SIZE]."""
    (cos, sin), (first, second) = rotation.split(1, -2), queries_keys.unflatten(-1, (-1, HEAD_SIZE)).chunk(2, -1)
    queries_keys = torch.cat([first * cos - second * sin, second * cos + first * sin], -1).to(values.dtype)
    return queries_keys[..., :-KV_HEADS, :], queries_keys[..., -KV_HEADS:, :], values.unflatten(-1, (-1, HEAD_SIZE))


def _attend(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor) -> Tensor:
    # On a CPU this trains at twice the speed of scaled_dot_product_attention.
    return ((queries @ keys.mT).float() + mask).softmax(-1).to(values.dtype) @ values


def _attend_fused(queries: Tensor, keys: Tensor, values: Tensor, window: int) -> Tensor:
    """On a GPU, one kernel over the whole sequence beats skipping what is masked."""
    _, length, heads, _ = queries.shape
    is_visible = torch.ones(length, length, dtype=torch.bool, device=queries.device).tril().triu(1 - window)
    keys, values = (tensor.repeat_interleave(heads // KV_HEADS, 2).transpose(1, 2) for tensor in (keys, values))
    attended = functional.scaled_dot_product_attention(queries.transpose(1, 2), keys, values, is_visible, scale=1.0)
    return attended.transpose(1, 2)


Choose = Callable[[int, Tensor], Tensor]


class NoteHeads(nn.Module):
    """Onset, part, pitch, length and velocity of the next event, each given those before it."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.condition = FieldEmbedding((*PLAN_SIZES, *GIVEN_SIZES), width, 0.5)
        self.feeling = nn.Linear(4, width, bias=False)
        self.onset = FieldEmbedding((EVENT_SIZES[0], PLAN_SIZES[0]), width, 0.7)
        self.part = FieldEmbedding((EVENT_SIZES[1], *EVENT_SIZES[:1], *EVENT_SIZES[2:]), width, 0.7)
        self.pitch = FieldEmbedding((PITCH_COUNT,), width, 0.5)
        self.length = FieldEmbedding((EVENT_SIZES[Event.LENGTH],), width, 0.5)
        hidden = (width, width // 2, 2 * width, width, width // 2)
        self.heads = nn.ModuleList(FeedForward(width, *sizes) for sizes in zip(hidden, EVENT_SIZES, strict=True))

    def forward(self, hidden: Tensor, conditions: Tensor, continuous: Tensor, latest: Tensor, choose: Choose) -> None:
        """`choose(field, logits)` gives each field's value: the target in training, a sample in inference.

        `latest` is each part's most recent note, [..., parts, 5].
        """
        x = hidden + self.condition(conditions[..., : Condition.HALF]) + self.feeling(continuous)
        onset = choose(Event.ONSET, self.heads[0](x))
        x = x + self.onset(torch.stack([onset, select_chord(onset, conditions)], -1))
        part = choose(Event.PART, self.heads[1](x))
        part_index = part.clamp(max=latest.shape[-2] - 1)[..., None, None].expand(*part.shape, 1, len(Event))
        latest_note = latest.gather(-2, part_index).squeeze(-2)
        x = x + self.part(torch.cat([part.unsqueeze(-1), latest_note[..., :1], latest_note[..., 2:]], -1))
        x = x + self.pitch(choose(Event.PITCH, self.heads[2](x)).unsqueeze(-1))
        x = x + self.length(choose(Event.LENGTH, self.heads[3](x)).unsqueeze(-1))
        choose(Event.VELOCITY, self.heads[4](x))


class PlanHeads(nn.Module):
    """A bar's chords, echo and note counts from its bar event: [..., fields, 49], each given those before it."""

    padding_mask: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.given = FieldEmbedding(GIVEN_SIZES, width, 0.5)
        self.feeling = nn.Linear(4, width, bias=False)
        self.plan = FieldEmbedding(PLAN_SIZES, width)
        self.field = nn.Parameter(torch.randn(len(PLAN_SIZES), width) * 0.5)
        self.up = nn.Linear(width, 2 * width, bias=False)
        self.down = nn.Parameter(torch.zeros(len(PLAN_SIZES), 2 * width, max(PLAN_SIZES)))
        padding_mask = torch.arange(max(PLAN_SIZES)) >= torch.tensor(PLAN_SIZES)[:, None]
        self.register_buffer("padding_mask", padding_mask * -1e4, persistent=False)

    def forward(self, hidden: Tensor, conditions: Tensor, continuous: Tensor) -> Tensor:
        x = hidden + self.given(conditions[:, Condition.METRE : Condition.HALF]) + self.feeling(continuous)
        selected = self.plan.embed_fields(conditions[:, : Condition.METRE]).transpose(0, 1)  # [fields, bars, width]
        x = x + self.field[:, None] + selected.cumsum(0) - selected
        return (activate(self.up(normalize(x))) @ self.down).transpose(0, 1) + self.padding_mask


class MusicTransformer(nn.Module):
    def __init__(self, shape: NetworkShape) -> None:
        super().__init__()
        self.shape = shape
        self.trunk = Trunk(shape)
        self.note_heads = NoteHeads(shape.width)
        self.plan_heads = PlanHeads(shape.width)

    @classmethod
    def load(cls, directory: Path) -> MusicTransformer:
        weights = load_weights(directory)
        width, windows = read_manifest(directory, "width", "windows")
        network = cls(NetworkShape(width, tuple(windows)))
        network.load_state_dict(weights)
        return network.eval()

    def set_dropout(self, rate: float) -> None:
        for module in self.modules():
            if isinstance(module, nn.Dropout):
                module.p = rate

    def forward(self, batch: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
        """The hidden states, and the loss in nats of each field of each next event: [batch, events, 5]."""
        inputs = (batch[name] for name in ("events", "previous", "conditions", "continuous"))
        hidden = self.trunk(*inputs, partial(self.trunk.attend_banded, batch["rotation"]))
        targets = batch["next_events"]
        losses = []

        def choose(field: int, logits: Tensor) -> Tensor:
            target = targets[..., field]
            loss = -logits.float().log_softmax(-1).gather(-1, target.unsqueeze(-1)).squeeze(-1)
            losses.append(loss if field == Event.ONSET else loss * (targets[..., Event.ONSET] != BAR_LINE))
            return target

        self.note_heads(hidden, batch["next_conditions"], batch["next_continuous"], batch["latest"], choose)
        return hidden, torch.stack(losses, -1)

    def compute_plan_loss(self, hidden: Tensor, batch: dict[str, Tensor]) -> Tensor:
        """The loss in nats of each field of each bar's plan: [bars, fields]."""
        at_bar = batch["events"][..., Event.ONSET] == BAR_LINE
        conditions = batch["next_conditions"][at_bar]
        logits = self.plan_heads(hidden[at_bar], conditions, batch["next_continuous"][at_bar])
        return functional.cross_entropy(logits.float().mT, conditions[:, : Condition.METRE], reduction="none")

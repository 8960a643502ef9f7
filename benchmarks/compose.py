"""CPU time for each kept note, with heads and sampling, beside the same network and loop in eager torch."""

import time
from functools import partial
from unittest.mock import patch

import numpy as np
import torch
from torch.nn.functional import scaled_dot_product_attention

from vgmc.compose.protocol import ComposeRequest
from vgmc.compose.registry import open_composer
from vgmc.compose.transformer import inference
from vgmc.compose.transformer.encoding import HEAD_SIZE, KV_HEADS
from vgmc.models import store
from vgmc.mood.types import Mood
from vgmc.score.primer import load_primer
from vgmc.training.music.export import NoteGraph
from vgmc.training.music.network import MusicTransformer, split_heads


class EagerSession:
    """Replaces the onnxruntime session of the note heads or the plan heads."""

    def __init__(self, network, path):
        self.module = NoteGraph(network.note_heads) if path.stem == "note" else network.plan_heads

    @torch.inference_mode()
    def run(self, _, inputs):
        tensors = {name: torch.from_numpy(array) for name, array in inputs.items()}
        arguments = [tensors.pop(name) for name in ("hidden", "conditions", "feeling")]
        outputs = self.module(*arguments, **tensors)
        return [output.numpy() for output in (outputs if isinstance(outputs, tuple) else [outputs])]


class EagerTrunk:
    """Replaces `CachedTrunk`, for one event at a time."""

    def __init__(self, network, _session, windows, row_count):
        self.trunk = network.trunk
        self.cache = np.zeros((len(windows), 2, KV_HEADS, row_count, HEAD_SIZE), np.float32)

    @torch.inference_mode()
    def run(self, inputs, row, context_length):
        events, previous, conditions, continuous, rotation = map(torch.from_numpy, inputs.values())

        def attend(index, queries_keys, values):
            queries, keys, values = split_heads(rotation, queries_keys, values)
            cache = torch.from_numpy(self.cache[index])
            cache[:, :, row] = torch.cat([keys, values])
            visible = cache[:, None, :, row - min(context_length, self.trunk.windows[index] - 1) : row + 1]
            return scaled_dot_product_attention(queries[:, :, None], *visible, scale=1.0, enable_gqa=True).flatten(1)

        return self.trunk(events, previous, conditions, continuous, attend).numpy()


def measure_composer(title, request, seconds):
    composer = open_composer("transformer", 0)
    note_count = 0
    music_seconds = 0.0
    passage_seconds = []
    while music_seconds < seconds:
        start_time = time.process_time()
        passage = composer.compose(request)
        passage_seconds.append(time.process_time() - start_time)
        note_count += len(passage.notes)
        music_seconds += (passage.end_beat - passage.start_beat) * 60 / passage.bpm
    cpu_seconds = sum(passage_seconds)
    print(
        f"{title:34}{1000 * cpu_seconds / note_count:6.2f} ms a note{100 * cpu_seconds / music_seconds:6.1f}% of a core"
        f"{1000 * max(passage_seconds):6.0f} ms for the slowest beat"
    )


if __name__ == "__main__":
    torch.set_num_threads(1)
    busy = ComposeRequest(Mood(0, 0.8))
    eager_network = MusicTransformer.load(store.find_model("music", "transformer"))
    with (
        patch.object(inference, "open_session", partial(EagerSession, eager_network)),
        patch.object(inference, "CachedTrunk", partial(EagerTrunk, eager_network)),
    ):
        measure_composer("(0, 0.8), 1 min, eager torch", busy, 60)
    measure_composer("(0, 0.8), 1 min", busy, 60)
    measure_composer("(0, 0.8), 10 min", busy, 600)
    measure_composer("(0, 0.8), 10 min, with a primer", ComposeRequest(busy.mood, primer=load_primer("anthem")), 600)
    measure_composer("(0, -0.8), 10 min", ComposeRequest(Mood(0, -0.8)), 600)

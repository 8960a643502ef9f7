"""The thesis's network at its published size, with random weights: tokens a second, beside the authors' method.

Give a directory to keep the converted model there between runs."""

import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import torch

from vgmc.compose.protocol import ComposeRequest
from vgmc.compose.thesis import generation, inference
from vgmc.compose.thesis.composer import ThesisComposer
from vgmc.compose.thesis.tokenizer import VOCABULARY
from vgmc.models.store import MANIFEST
from vgmc.mood.types import Mood
from vgmc.score.primer import load_primer
from vgmc.training.thesis.checkpoint import save_model
from vgmc.training.thesis.network import Network

TOKEN_COUNT = 1620  # fills the KV cache twice


@contextmanager
def measure_time():
    """Yield a list that receives the wall seconds and the CPU seconds on exit."""
    seconds = []
    wall = time.perf_counter()
    cpu = time.process_time()
    yield seconds
    seconds += [time.perf_counter() - wall, time.process_time() - cpu]


def build_random_network():
    """Its rests are short, so that a beat holds about as many tokens as a band's."""
    torch.manual_seed(0)
    network = Network(inference.ModelConfig()).eval()
    network.fc.bias.data += torch.tensor(
        [0 if not token.ms else 2.4 if token.ms <= 160 else -9 for token in VOCABULARY.values()]
    )
    return network


def print_rate(title, tokens, seconds):
    print(f"{title:44}{tokens / seconds[0]:7.2f} tokens a second{tokens / seconds[1]:8.2f} a CPU second")


def measure_composer(directory, threads):
    with patch.object(inference, "THREAD_COUNT", threads):
        composer = ThesisComposer(directory, 0)
    request = ComposeRequest(Mood(0, 0.5), primer=load_primer("anthem"))
    calls = []
    passages = []
    with (
        patch.object(generation, "sample_token", wraps=generation.sample_token) as spy,
        measure_time() as total_seconds,
    ):
        while spy.call_count < TOKEN_COUNT:
            with measure_time() as call:
                passages.append(composer.compose(request))
            calls.append(call)
    print_rate(f"int8 with a cache and prefills, {threads} thread{'s' * (threads > 1)}", spy.call_count, total_seconds)
    latencies = {"slowest beat": max(calls, key=lambda call: call[1])}
    for transition, valence in (("flow", -0.8), ("restart", 0.8)):
        composer.rewind(passages[-1].start_beat)
        with measure_time() as latencies[transition]:
            composer.compose(replace(request, mood=Mood(valence, 0.5), transition=transition))
    notes = sum(len(passage.notes) for passage in passages) / len(passages)
    times = "; ".join(f"{name} {wall:.2f} s ({cpu:.2f} CPU)" for name, (wall, cpu) in latencies.items())
    print(f"  {spy.call_count / len(passages):.0f} tokens and {notes:.0f} notes a beat; {times}")


def main(directory):
    network = build_random_network()
    print(f"{sum(map(torch.numel, network.parameters())) / 1e6:.0f}M parameters")
    with measure_time() as seconds:
        network.compute_uncached_logits(torch.randint(len(VOCABULARY), [network.config.window]).tolist(), 0, 0.5)
    print_rate(f"torch, the whole window, {torch.get_num_threads()} threads", 1, seconds)
    if not (directory / MANIFEST).exists():
        with measure_time() as seconds:
            accuracy = save_model(network, list(VOCABULARY), directory, int8=True)
        print(f"Converted in {seconds[1]:.0f} CPU seconds. In int8, {accuracy}.")
    del network
    for threads in (1, 2):
        measure_composer(directory, threads)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(sys.argv[1] if sys.argv[1:] else temporary_directory))

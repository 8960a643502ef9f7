"""The loss of an exported model that reads given events one at a time through its KV cache, as it does in play."""

from pathlib import Path

import numpy as np
from scipy.special import log_softmax

from vgmc.compose.transformer.encoding import BAR_LINE, EVENT_SIZES, Event
from vgmc.compose.transformer.inference import Network
from vgmc.training.music.dataloader import Batch

_FIELD_OFFSETS = np.cumsum([0, *EVENT_SIZES])


def compute_event_losses(network: Network, sequence: dict[str, np.ndarray], index: int) -> np.ndarray:
    """Append the event at `index`, and return the loss in nats of each field of the event after it."""
    network.append_events(
        *(sequence[name][index : index + 1] for name in ("events", "conditions", "continuous", "clocks"))
    )
    target = sequence["next_events"][index]
    onset_count, part_count, pitch_count, length_count, _ = EVENT_SIZES
    noise = np.zeros((1, _FIELD_OFFSETS[-1]), np.float32)
    noise[0, _FIELD_OFFSETS[:-1] + target] = 1e6  # forces each sample to the target
    inputs = {
        "conditions": np.tile(sequence["next_conditions"][index], (2, 1)),
        "feeling": np.tile(sequence["next_continuous"][index], (2, 1)),
        "mixes": np.zeros((len(Event), 2), np.float32),
        "floors": np.full(len(Event), -np.inf, np.float32),
        "noise": noise,
        "onset_bias": np.zeros(onset_count, np.float32),
        "part_bias": np.zeros((onset_count, part_count), np.float32),
        "pitch_bias": np.zeros((2 * part_count, pitch_count), np.float32),
        "length_bias": np.zeros(length_count, np.float32),
        "now": np.array([0]),
    }
    field_logits = np.split(network.run_note_heads(inputs)[1][0], _FIELD_OFFSETS[1:-1])
    losses = -np.array([log_softmax(logits)[value] for logits, value in zip(field_logits, target, strict=True)])
    return losses * ((np.arange(len(Event)) == Event.ONSET) | (target[Event.ONSET] != BAR_LINE))


def compute_onnx_loss(directory: Path, batch: Batch) -> float:
    """Return the mean nats an event, over a note's five fields, of the model in `directory`."""
    losses = []
    for row in range(len(batch["events"])):
        network = Network(directory)
        sequence = {name: tensor[row].numpy() for name, tensor in batch.items()}
        losses += [compute_event_losses(network, sequence, index).sum() for index in range(len(sequence["events"]))]
    return float(np.mean(losses))

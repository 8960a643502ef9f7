"""AutoOsu's network: a convolution stack, a bidirectional GRU for onsets and an autoregressive GRU for actions.

The stack runs on 10 ms frames, as in the paper. The GRUs run on the steps of the beat grid, of which there are
about a seventh as many. A small head on the stack marks beats and downbeats, for songs whose tempo is not given.
Module attribute names are keys in `weights.npz`, so renaming them breaks stored models.
"""

import torch
from torch import Tensor, nn

from vgmc.chart.beat_grid import PHASE_TWELFTHS
from vgmc.chart.encoding import CONTEXT_OFFSETS_SECONDS, KEY_EVENTS, KEY_STATE_SIZE, MAX_BEATS_PER_BAR
from vgmc.chart.spectrogram import BAND_COUNT, WINDOW_SIZES
from vgmc.training.precision import create_autocast_context

AUDIO_FEATURE_SIZE = 48
ONSET_SIZE = 64
ACTION_SIZE = 128
GRU_LAYER_COUNT = 2
_RHYTHM_SIZE = 16
_BEAT_HEAD_SIZE = 16
_TOKEN_SIZE = 24
_STEP_SIZE = 64 + 3 * _RHYTHM_SIZE


class AudioEncoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stack = nn.Sequential(
            nn.Conv2d(2 * len(WINDOW_SIZES), 16, (3, 4), (1, 4), (1, 0), bias=False),
            nn.BatchNorm2d(16),
            nn.ReLU(),
            nn.Conv2d(16, 32, 3, (1, 2), (2, 1), (2, 1), bias=False),
            nn.BatchNorm2d(32),
            nn.ReLU(),
        )
        self.flatten = nn.Sequential(nn.Linear(32 * BAND_COUNT // 8, AUDIO_FEATURE_SIZE), nn.ReLU())
        self.narrow = nn.Linear(AUDIO_FEATURE_SIZE, _BEAT_HEAD_SIZE)
        self.spans = nn.ModuleList(
            nn.Conv1d(_BEAT_HEAD_SIZE, _BEAT_HEAD_SIZE, 5, 1, 2 * 2**n, 2**n) for n in range(1, 7)
        )
        self.pulses = nn.Linear(_BEAT_HEAD_SIZE, 2)

    def forward(self, spectra: Tensor) -> tuple[Tensor, Tensor]:
        """Map `spectra` [songs, frames, windows, bands] to each frame's features, and beat and downbeat logits."""
        levels = (spectra - 100) / 50
        flux = (levels - torch.cat([levels[:, :2], levels[:, :-2]], 1)).relu() * 3
        stacked = self.stack(torch.cat([levels, flux], 2).transpose(1, 2).contiguous(memory_format=torch.channels_last))
        features = self.flatten(stacked.permute(0, 2, 3, 1).flatten(2))
        hidden = self.narrow(features).transpose(1, 2)
        for convolution in self.spans:
            hidden = hidden + convolution(hidden).relu()
        return features, self.pulses(hidden.transpose(1, 2)) - 2


class OnsetNetwork(nn.Module):
    def __init__(self, actions_use_audio: bool) -> None:
        super().__init__()
        self.actions_use_audio = actions_use_audio
        self.sound = nn.Sequential(nn.Linear(len(CONTEXT_OFFSETS_SECONDS) * AUDIO_FEATURE_SIZE, 64), nn.LayerNorm(64))
        self.number = nn.Embedding(MAX_BEATS_PER_BAR, _RHYTHM_SIZE)
        self.phase = nn.Embedding(len(PHASE_TWELFTHS), _RHYTHM_SIZE)
        self.level = nn.Sequential(nn.Linear(2, 32), nn.ReLU(), nn.Linear(32, _RHYTHM_SIZE))
        self.gru = nn.GRU(_STEP_SIZE, ONSET_SIZE, GRU_LAYER_COUNT, batch_first=True, bidirectional=True)
        self.onset = nn.Linear(2 * ONSET_SIZE, 1)
        self.context = nn.Linear(_STEP_SIZE + 2 * ONSET_SIZE, ACTION_SIZE)
        nn.init.normal_(self.number.weight, std=0.1)  # keeps rarely trained beat indices near the others

    def forward(self, sound: Tensor, numbers: Tensor, phases: Tensor, levels: Tensor) -> tuple[Tensor, Tensor]:
        """Return the onset logits [charts, steps], and the action GRU's context vectors."""
        audio = self.sound(sound)
        rhythm = torch.cat([self.number(numbers), self.phase(phases), self.level(levels)], 2)
        states, _ = self.gru(torch.cat([audio, rhythm], 2))
        # The onset GRU's states also carry audio information, so the paper's control zeroes both.
        context = torch.cat([torch.cat([audio, states], 2) * float(self.actions_use_audio), rhythm], 2)
        return self.onset(states)[..., 0], self.context(context)


class ActionNetwork(nn.Module):
    moves: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.previous = nn.Embedding(len(KEY_EVENTS), _TOKEN_SIZE)
        self.told = nn.Linear(_TOKEN_SIZE + KEY_STATE_SIZE + 1, ACTION_SIZE)
        self.gru = nn.GRU(ACTION_SIZE, ACTION_SIZE, GRU_LAYER_COUNT, batch_first=True)
        self.register_buffer("moves", nn.functional.one_hot(torch.from_numpy(KEY_EVENTS)).flatten(1).T.float(), False)
        self.whole = nn.Linear(ACTION_SIZE, len(KEY_EVENTS))
        self.by_key = nn.Linear(ACTION_SIZE, len(self.moves))
        nn.init.normal_(self.previous.weight, std=0.1)

    def forward(
        self, context: Tensor, previous: Tensor, fingers: Tensor, is_onset: Tensor, state: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        inputs = self.told(torch.cat([self.previous(previous), 4 * fingers, 4 * is_onset[..., None]], 2))
        states, state = self.gru(context + inputs, state)
        # Most of the 256 actions are rare, so each also gets a score from its four key events.
        return self.whole(states) + self.by_key(states) @ self.moves, state


class AutoOsu(nn.Module):
    def __init__(self, actions_use_audio: bool = True) -> None:
        super().__init__()
        self.listener = AudioEncoder()
        self.onsets = OnsetNetwork(actions_use_audio)
        self.actions = ActionNetwork()

    def forward(self, batch: dict[str, Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        """Return the logits of beats, onsets and actions. Each song in `batch` may have several charts."""
        with create_autocast_context(batch["spectra"].device):
            features, beats = self.listener(batch["spectra"])
        step_features = features.float().flatten(0, 1)[batch["frames"]].flatten(2)
        onsets, context = self.onsets(step_features, batch["numbers"], batch["phases"], batch["levels"])
        return beats.float(), onsets, self.actions(context, batch["previous"], batch["fingers"], batch["is_onset"])[0]

"""ThesisComposer, with a mock network whose next token is known."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from vgmc.compose.protocol import ComposeRequest
from vgmc.compose.thesis import composer as module
from vgmc.compose.thesis.generation import MAX_TOKENS_PER_BEAT
from vgmc.compose.thesis.inference import ModelConfig
from vgmc.compose.thesis.tokenizer import START, VOCABULARY, encode_primer
from vgmc.mood.types import Mood
from vgmc.offline.renderer import play_until
from vgmc.perform.events import FinishedEvent, MidiEvent
from vgmc.perform.sequencer import Sequencer, SequencerConfig
from vgmc.pipeline.scheduler import CompositionScheduler
from vgmc.score.notes import Track
from vgmc.score.primer import load_primer

SAD = ComposeRequest(Mood(-0.8, 0))
HAPPY = ComposeRequest(Mood(0.8, 0))


class MockModel:
    """Replaces CachedModel. `rule` returns the names of the possible next tokens, given the context and the mood."""

    def __init__(self, rule, **config):
        self.rule = rule
        self.config = ModelConfig(**config)
        self.tokens = list(VOCABULARY.values())
        self.indices = {name: index for index, name in enumerate(VOCABULARY)}
        self.length = 0
        self.context = []
        self.prefills = []
        self.token_count = 0

    def append_tokens(self, tokens, mood):
        assert self.length <= len(self.context)
        if not self.length:
            self.prefills.append((tokens, mood))
        self.context[self.length :] = tokens
        self.length = len(self.context)
        self.token_count = self.token_count + len(tokens)
        assert self.length <= self.config.window
        logits = np.full((1, len(VOCABULARY)), -50.0)
        logits[0, :2] = 50  # the special tokens, which must never be sampled
        logits[0, [self.indices[name] for name in self.rule(self.context, mood)]] = 0
        return logits


def predict_piano(context, mood):
    """A piano note of 200 ms in every 280 ms: high for positive valence, and otherwise low."""
    last = context[-1]
    previous = context[-2:][0]
    if last.kind in ("on", "off"):
        return ["TIMESHIFT 200" if last.kind == "on" else "TIMESHIFT 80"]
    if previous.kind == "on" and previous.track == Track.PIANO:
        return [f"OFF_PIANO {previous.value}"]
    return [f"ON_PIANO {pitch + 30 * (mood.valence > 0)}" for pitch in range(40, 52)]


def predict_strings(context, mood):
    """Strings for 3.2 s in every 4, and for 3.6 s from 12 s on, over a drum."""
    ms = sum(token.ms for token in context)
    edges = {0: "ON_STRINGS 60"}
    edges[3200 if ms < 12_000 else 3600] = "OFF_STRINGS 60"
    if context[-1].track == Track.DRUMS:
        return ["TIMESHIFT 80"]
    return ["ON_DRUMS 42" if context[-1].track else edges.get(ms % 4000, "ON_DRUMS 42")]


@pytest.fixture
def create_composer(monkeypatch):
    def create_composer(rule=predict_piano, seed=0, realtime=True, **config):
        model = MockModel(rule, **config)
        monkeypatch.setattr(module, "load_model", lambda directory: model)
        return module.ThesisComposer(None, seed, realtime), model

    return create_composer


def compose_notes(composer, request, passage_count):
    passages = [composer.compose(request) for _ in range(passage_count)]
    for passage in passages:
        assert passage.bar is None
        assert all(passage.start_beat - 1e-9 <= note.start_beat < passage.end_beat for note in passage.notes)
    assert all(first.end_beat == second.start_beat for first, second in pairwise(passages))
    return [note for passage in passages for note in passage.notes]


def test_compose_continues_across_beats_and_prefills(create_composer):
    composer, model = create_composer(window=60)
    notes = compose_notes(composer, SAD, 28)
    assert [(note.start_beat, note.beats) for note in notes] == [pytest.approx((0.56 * n, 0.4)) for n in range(50)]
    assert {(note.track, note.velocity) for note in notes} == {(Track.PIANO, 110)}
    assert model.prefills[0][0] == [START]
    assert len(model.prefills) > 4
    assert {len(tokens) for tokens, _ in model.prefills[1:]} == {20}


def test_compose_is_deterministic_per_seed_and_variation(create_composer):
    first = compose_notes(create_composer(seed=1)[0], SAD, 8)
    assert compose_notes(create_composer(seed=1)[0], SAD, 8) == first
    assert compose_notes(create_composer(seed=2)[0], SAD, 8) != first
    assert compose_notes(create_composer(seed=1)[0], replace(SAD, variation=1), 8) != first


def test_primer_is_prefilled_and_sets_tempo(create_composer):
    (composer, model) = create_composer()
    primer = load_primer("anthem")
    request = replace(SAD, primer=primer)
    assert {note.track for note in compose_notes(composer, request, 4)} == {Track.PIANO}
    assert model.prefills == [(encode_primer(primer)[-405:], SAD.mood)]
    assert composer.compose(request).bpm == primer.bpm


def test_fixed_tempo_keeps_notes(create_composer):
    assert compose_notes(create_composer()[0], replace(SAD, bpm=90), 6) == compose_notes(create_composer()[0], SAD, 6)
    assert create_composer()[0].compose(replace(SAD, bpm=90)).bpm == 90


@pytest.mark.parametrize("beat", [5.25, 8])
def test_flow_change_keeps_context(create_composer, beat):
    composer, model = create_composer()
    compose_notes(composer, SAD, 8)
    composer.rewind(beat)
    notes = compose_notes(composer, HAPPY, 4)
    assert notes[0].start_beat == pytest.approx(np.ceil(beat / 0.56) * 0.56)
    assert min(note.pitch for note in notes) >= 70
    assert len(model.prefills) == 1


def test_restart_prefills_primer_with_new_mood(create_composer):
    (composer, model) = create_composer()
    primer = load_primer("sneak")
    sad, happy = (replace(request, primer=primer, transition="restart") for request in (SAD, HAPPY))
    previous = compose_notes(composer, sad, 8)
    composer.rewind(5.25)
    assert compose_notes(composer, happy, 3)[0].start_beat == 5.25
    assert model.prefills[1:] == [(model.prefills[0][0], happy.mood)]
    composer.rewind(4)
    assert compose_notes(composer, sad, 4) == [note for note in previous if note.start_beat >= 4]


def test_rewind_with_same_parameters_reuses_tokens(create_composer):
    composer, model = create_composer(realtime=False)
    previous = compose_notes(composer, SAD, 8)
    token_count = model.token_count
    composer.rewind(4)
    assert compose_notes(composer, replace(SAD, style="game"), 4) == [note for note in previous if note.start_beat >= 4]
    assert model.token_count == token_count


def test_unconditioned_model_joins_512_token_sequences(create_composer):
    composer, model = create_composer(mood_width=0)
    notes = compose_notes(composer, SAD, 100) + compose_notes(composer, replace(HAPPY, transition="restart"), 60)
    assert [tokens for tokens, _ in model.prefills] == [[START]] * 3
    assert model.token_count - model.length == 2 * 512
    assert np.diff([note.start_beat for note in notes]) == pytest.approx(0.56)
    assert notes == compose_notes(create_composer(mood_width=0)[0], SAD, 160)


def test_note_durations_are_exact_within_lookahead(create_composer):
    def get_durations(realtime):
        return [
            note.beats
            for note in compose_notes(create_composer(predict_strings, realtime=realtime)[0], SAD, 26)
            if note.track == Track.STRINGS
        ]

    assert get_durations(realtime=False) == pytest.approx([6.4, 6.4, 6.4, 7.2])
    first, *later = get_durations(realtime=True)
    assert 1 < first < 6.4
    assert later == pytest.approx([6.4, 6.4, 7.2])


def test_note_duration_after_change_is_estimated(create_composer):
    composer, model = create_composer(predict_strings)
    compose_notes(composer, SAD, 8)
    token_count = model.token_count
    assert [note.beats for note in compose_notes(composer, HAPPY, 1) if note.track == Track.STRINGS] == [
        pytest.approx(6.4)
    ]
    assert model.token_count - token_count < 25


@pytest.mark.parametrize("realtime", [True, False])
def test_compose_without_time_shifts_terminates(create_composer, realtime):
    def predict_note_ons(context, mood):
        return [f"ON_BASS {21 + len(context) // 200}"]

    composer, model = create_composer(predict_note_ons, realtime=realtime, window=20_000)
    notes = compose_notes(composer, SAD, 1)
    assert notes
    assert all(0 < note.beats <= 16 for note in notes)
    assert model.token_count < (1.5 if realtime else 18) * 1.5 * MAX_TOKENS_PER_BEAT


def test_end_beat_fades_then_starts_new_sequence(create_composer):
    composer, model = create_composer(predict_strings, realtime=False)
    ending = replace(SAD, end_beat=9.5)
    passages = [composer.compose(ending) for _ in range(10)]
    assert [passage.final for passage in passages] == [False] * 9 + [True]
    notes = [note for passage in passages for note in passage.notes]
    assert max(note.start_beat + note.beats for note in notes) == pytest.approx(10)
    drums = [note.velocity for note in notes if note.track == Track.DRUMS]
    assert drums[0] == 120
    assert drums[-1] < 60
    assert compose_notes(composer, SAD, 1)[0].start_beat == 10
    assert [tokens for tokens, _ in model.prefills] == [[START]] * 2


@pytest.mark.parametrize(("quantize", "beat"), [("now", 5.25), ("beat", 6), ("bar", 8), ("phrase", 16)])
def test_scheduler_quantizes_barless_changes(create_composer, quantize, beat):
    scheduler = CompositionScheduler(create_composer()[0], SAD, quantize, ahead_beats=4.0)
    sequencer = Sequencer(SequencerConfig(humanize=0))
    events = list(play_until(scheduler, sequencer, 2.6))
    scheduler.set_request(HAPPY)
    events += play_until(scheduler, sequencer, 10)
    scheduler.set_request(replace(HAPPY, end_beat=sequencer.position.beat))
    events += play_until(scheduler, sequencer, 14)
    ons, offs = (
        [event for event in events if isinstance(event, MidiEvent) and event.kind == kind] for kind in ("on", "off")
    )
    assert all((on.number >= 70) == (on.beat >= beat) for on in ons)
    assert len(ons) == len(offs) > 30
    assert isinstance(events[-1], FinishedEvent)

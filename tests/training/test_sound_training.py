import tarfile

import numpy as np
import pytest

from vgmc.audio.arousal_model import FEATURE_NAMES, load_arousal_model
from vgmc.errors import UserError
from vgmc.training.sound import fit_sound_model


def test_fit_sample_of_rated_sounds_matches_shipped_model(shared_data, tmp_path):
    with tarfile.open(shared_data / "sounds.tar.gz") as archive:
        archive.extractall(tmp_path)
    ratings_path = tmp_path / "sounds" / "ratings.csv"
    ratings_path.write_text("\n".join(ratings_path.read_text().splitlines()[::8]))
    fitted = fit_sound_model(ratings_path.parent)
    assert fitted["cross_validated_r"]["all_features"] >= 0.85
    weights = np.array([fitted["features"][name]["weight"] for name in FEATURE_NAMES])
    assert weights[0] == pytest.approx(load_arousal_model().weights[0], rel=0.2)


def test_fit_missing_recording_is_named(tmp_path):
    (tmp_path / "ratings.csv").write_text("path,arousal,theme\nrain.wav,-0.5,nature\n")
    with pytest.raises(UserError, match=r"rain\.wav is missing"):
        fit_sound_model(tmp_path)

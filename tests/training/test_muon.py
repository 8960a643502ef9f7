import pytest
import torch
from torch.profiler import profile

from vgmc.training import precision
from vgmc.training.muon import Muon


@pytest.mark.parametrize("has_bfloat16", [False, True])
def test_muon_matches_torch(monkeypatch, has_bfloat16):
    monkeypatch.setattr(precision, "has_bfloat16", lambda device: has_bfloat16)
    torch.manual_seed(0)
    initial_matrices = [torch.randn(shape) for shape in [(16, 48), (48, 16), (16, 48), (24, 24)]]
    actual, expected = ([initial.clone().requires_grad_() for initial in initial_matrices] for _ in range(2))
    optimizers = Muon([{"params": actual, "lr": 0.1}], 0.03), torch.optim.Muon(expected, 0.1, 0.03)
    for _ in range(4):
        for actual_matrix, expected_matrix in zip(actual, expected, strict=True):
            actual_matrix.grad = torch.randn_like(actual_matrix)
            expected_matrix.grad = actual_matrix.grad.clone()
        for optimizer in optimizers:
            optimizer.step()

    for initial, actual_matrix, expected_matrix in zip(initial_matrices, actual, expected, strict=True):
        assert (actual_matrix - expected_matrix).norm() < 0.05 * (expected_matrix - initial).norm()


@pytest.mark.parametrize("has_bfloat16", [False, True])
def test_muon_uses_bfloat16_only_if_supported(monkeypatch, has_bfloat16):
    monkeypatch.setattr(precision, "has_bfloat16", lambda device: has_bfloat16)
    matrix = torch.ones(8, 8, requires_grad=True)
    matrix.grad = torch.eye(8)
    with profile(record_shapes=True) as profiled:
        Muon([matrix], 0.0).step()

    assert any("BFloat16" in kind for event in profiled.events() for kind in event.input_dtypes) == has_bfloat16

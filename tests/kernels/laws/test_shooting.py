import numpy as np

from lazyctl.kernels.laws.shooting import correlate


def test_correlated_noise_keeps_its_variance():
    noise = np.random.default_rng(0).standard_normal((3, 20_000, 2))
    correlate(noise, np.array([0.0, 0.5, 0.9]))
    np.testing.assert_allclose(noise.var(axis=1), 1, atol=0.1)
    measured = np.mean(noise[:, 1:] * noise[:, :-1], axis=(1, 2)) / noise.var(axis=(1, 2))
    np.testing.assert_allclose(measured, [0, 0.5, 0.9], atol=0.02)

"""What a band that holds at all times at once is made from."""

import numpy as np

from doable.core.arrays import Floats

_DRAWS = 4000  # of the estimates' errors, which settle the critical value to about a hundredth of itself


def largest_errors(covariance: Floats, seed: int) -> Floats:
    """Draw the largest standardised error among some jointly normal estimates."""
    spread = np.sqrt(covariance.diagonal().clip(1e-300))
    values, vectors = np.linalg.eigh(covariance / spread / spread[:, None])
    draws = np.random.default_rng(seed).standard_normal((len(spread), _DRAWS), np.float32)
    root = (vectors * np.sqrt(values.clip(0))) @ vectors.T  # the symmetric one, which rounding cannot turn about
    return np.asarray(abs(root.astype(np.float32) @ draws).max(0), float)

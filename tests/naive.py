"""Slow, obvious twins of the kernels."""

import itertools

import numpy as np


def distances(x, query, metric, manhattan=False):
    """Squared, if Euclidean."""
    gaps = np.abs(x - query) * metric
    return np.sum(gaps if manhattan else gaps**2, axis=1)


def nearest(x, query, metric, k, manhattan=False):
    return np.argsort(distances(x, query, metric, manhattan), kind="stable")[:k]


def terms(offsets, degree):
    """1, then x[i], then x[i] x[j] for i <= j."""
    inputs = range(offsets.shape[1])
    products = [
        factors
        for order in range(degree + 1)
        for factors in itertools.combinations_with_replacement(inputs, order)
    ]
    return np.column_stack([offsets[:, list(factors)].prod(axis=1) for factors in products])


def ridge_fit(z, y, weights, ridge):
    """Weighted least squares with a penalty per term."""
    root = np.sqrt(weights)[:, None]
    stacked = np.vstack([z * root, np.diag(np.sqrt(ridge))])
    return np.linalg.lstsq(stacked, np.vstack([y * root, np.zeros((len(ridge), y.shape[1]))]))[0]


def candidates(x, y, query, metric, *, degrees, ks, smooth, ridge, manhattan=False):
    """{(degree, k): (coefficients, PRESS, leverage)}, refitting for each neighbour left out."""
    order = nearest(x, query, metric, len(x), manhattan)
    squared = distances(x, query, metric, manhattan)[order] ** (1 + manhattan)
    squared = np.r_[squared, 2 * squared[-1]] - squared[0]
    ks, n, found = sorted({min(k, len(x)) for k in ks}), x.shape[1], {}

    def kernel(k):
        return (1 - squared[:k] / (1.0001 * squared[k])) ** 2 if smooth else np.ones(k)

    for degree, k in itertools.product(degrees, ks):
        z, targets, weights = (
            terms((x[order[:k]] - query) * metric, degree),
            y[order[:k]],
            kernel(k),
        )
        penalty = np.r_[0, [ridge[0]] * n, [ridge[1]] * n**2][: z.shape[1]]
        scoring = kernel(ks[0]) if smooth else weights
        errors = [
            targets[j] - z[j] @ ridge_fit(z, targets, weights * (np.arange(k) != j), penalty)
            for j in range(len(scoring))
        ]
        press = np.average(np.square(errors), axis=0, weights=scoring)
        leverage = np.linalg.inv(z.T * weights @ z + np.diag(penalty))[0, 0]
        found[degree, k] = ridge_fit(z, targets, weights, penalty), press, leverage
    return found


def shares(press, combine):
    """Each candidate's part in the blend."""
    weights = 1 / press if combine else press**-3.0
    if combine:
        weights[np.argsort(press)[combine:]] = 0
    return weights / weights.sum()


def scaling(x, y, relevance):
    """The metric of a memory that has seen these samples."""
    metric = 1 / x.std(axis=0)
    if not relevance:
        return metric
    inputs, targets = ((a - a.mean(axis=0)) / a.std(axis=0) for a in (x, y))
    ridge = np.full(x.shape[1], 1e-5 + len(x) ** -2.0)
    sizes = np.abs(ridge_fit(inputs, targets, np.full(len(x), 1 / len(x)), ridge)).max(axis=1)
    return metric * np.maximum(np.sqrt(sizes / sizes.max()), 0.15)

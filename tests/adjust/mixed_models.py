"""Data for the program `mixed`, and the exact answers of its normal forms."""

import numpy as np
from scipy.special import logsumexp
from scipy.stats import qmc, t

CENTRED, NON_CENTRED, MULTIPLIER, BY_HAND, PAIRS, PAIRS_NON_CENTRED, FIXED, TIED = range(1, 9)
SLOPE_ALONE, FACTOR, AS_MEAN = 9, 10, 3
GLOBALS = ["beta", "sigma", "tau"]


def mixed_data(X, y, group, form=NON_CENTRED, second=None, **changes):
    """Groups count from 0 here."""
    n, J = len(y), changes.get("J", group.max() + 1)
    data = {"N": n, "K": X.shape[1], "J": J, "X": X, "y": y, "group": group + 1, "form": form}
    data |= {"w": np.ones(n), "slope": X[:, 1], "count": np.zeros(n, int), "counts": 0}
    data |= {"B": 0, "basis": np.zeros((n, 0)), "missing": 0, "gaps": [], "floor_of_a": -1e300}
    second, parent = np.zeros(n, int) if second is None else second, np.ones(J, int)
    parent[group] = second + 1
    data |= {"I": second.max() + 1, "second": second + 1, "parent": parent, "second_form": 0}
    return data | {"fixed_sd": 1, "weight_of_z": 1, "arm": group + 1} | changes


def varying_slopes(groups=40, size=8, seed=0, slope_sd=0.8):
    """An intercept, a covariate whose slope varies, and a covariate of the groups."""
    rng, group = np.random.default_rng(seed), np.repeat(np.arange(groups), size)
    x, level = rng.normal(size=len(group)), rng.normal(size=groups)[group]
    X, (a, b) = np.column_stack([np.ones(len(x)), x, level]), rng.normal(size=(2, groups))
    y = X @ [1, 0.5, -0.5] + a[group] + slope_sd * b[group] * x + 0.7 * rng.normal(size=len(x))
    return X, y, group


def normal_marginal(y, X, w, Z, root, beta, sigma):
    """log ∫ Π N(y_i | x_i β + z_i b, σ)^w_i N(b | 0, root rootᵀ) db, for each row of parameters."""
    residual = (y - beta @ X.T) / sigma[:, None]
    scaled = np.swapaxes(root, 1, 2) / sigma[:, None, None]
    pull = (scaled @ ((residual * w) @ Z)[..., None])[..., 0]
    precision = np.eye(Z.shape[1]) + scaled @ ((Z.T * w) @ Z) @ np.swapaxes(scaled, 1, 2)
    explained = (pull * np.linalg.solve(precision, pull[..., None])[..., 0]).sum(axis=1)
    squares = residual**2 @ w - explained + np.linalg.slogdet(precision)[1]
    return -0.5 * squares - w.sum() * np.log(sigma)


def by_importance(beta, sds, rho, marginals, points=2**14):
    """Each cluster's Cov(quantity, marginal log-likelihood), by quasi-Monte Carlo.

    The quantities are the coefficients, sds and correlations, whose draws only place the proposal.
    `marginals` gives the (clusters, points) log-likelihoods at values of those three.
    """
    u = np.column_stack([beta, np.log(sds), np.arctanh(rho)])
    white = t.ppf(qmc.Sobol(u.shape[1], seed=0).random(points), 6)
    u = u.mean(axis=0) + white @ np.linalg.cholesky(np.cov(u.T)).T
    beta, sds, rho = np.split(u, np.cumsum([beta.shape[1], sds.shape[1]]), axis=1)
    sds, rho = np.exp(sds), np.tanh(rho)
    log_prior = -0.5 * ((beta / 10) ** 2).sum(axis=1) + (np.log(sds) - sds**2 / 50).sum(axis=1)
    log_prior += 2 * np.log1p(-(rho**2)).sum(axis=1)
    each, values = np.array(list(marginals(beta, sds, rho))), np.column_stack([beta, sds, rho])
    log_weights = each.sum(axis=0) + log_prior - t.logpdf(white, 6).sum(axis=1)
    weights = np.exp(log_weights - log_weights.max())
    weights /= weights.sum()
    influences = (each * weights) @ (values - weights @ values)
    return influences - influences.mean(axis=0)


def exact_influences(case, cluster=None):
    """Those on beta, sigma, tau, and then tau_slope and the correlation, or tau_c.

    With a second level, `cluster` must be that.
    """
    data, draws = case.data, case.fit.stan_variables()
    X, y, group = data["X"], data["y"], data["group"]
    w = data["w"] * ~np.isin(np.arange(1, len(y) + 1), data["gaps"])
    has_pairs, is_nested = data["form"] in (PAIRS, PAIRS_NON_CENTRED), data["second_form"] > 0
    cluster = group if cluster is None else cluster

    def marginals(beta, sds, rho):
        for rows in (cluster == each for each in np.unique(cluster)):
            Z = 1.0 * (group[rows, None] == np.unique(group[rows]))
            root = sds[:, 1, None, None] * np.eye(Z.shape[1] + (has_pairs or is_nested))
            if data["form"] == FIXED:
                root[:] = data["fixed_sd"]
            elif has_pairs:
                Z = np.column_stack([Z, data["slope"][rows]])
                root[:, 1] = sds[:, 2:] * np.column_stack([rho, np.sqrt(1 - rho**2)])
            elif is_nested:
                Z, root[:, -1, -1] = np.column_stack([Z, np.ones(len(Z))]), sds[:, 2]
            yield normal_marginal(y[rows], X[rows], w[rows], Z, root, beta, sds[:, 0])

    scales = ["sigma", "tau", *["tau_slope"] * has_pairs, *["tau_c"] * is_nested]
    sds = np.column_stack([draws[name] for name in scales])
    return by_importance(draws["beta"], sds, draws["L"][:, 1:, 0], marginals)


def poisson_influences(case):
    """Those on beta and tau where each count has an effect of its own, by quadrature."""
    nodes, draws = np.linspace(-5, 5, 101), case.fit.stan_variables()

    def marginals(beta, sds, _):
        for x, count in zip(case.data["X"], case.data["count"], strict=True):
            eta = (beta @ x)[:, None] + sds * nodes
            yield logsumexp(count * eta - np.exp(eta) - nodes**2 / 2, axis=1)

    return by_importance(
        draws["beta"], draws["tau"][:, None], draws["beta"][:, :0], marginals, 2048
    )


def cr1(influences):
    return np.sqrt((influences**2).sum(axis=0) * len(influences) / (len(influences) - 1))

"""The numbers that decide how a model is read, each with its reason."""

# Units
ALL_ROWS_SHARE = 0.5
"""A term that spans more than this share of the rows leaves too few others to be one group."""
SERIES_SHARE = 0.5
"""In a time series at least this share of terms start at a row where another ends; groups don't."""

# A program's own `log_lik`
LOG_LIK_TOLERANCE = 5e-3
"""The share of its sd by which a sum may be off: allows `Phi_approx`, but moves no SE."""
SPARE_POINTS = 2
"""A regression needs more residual points than this, or it would fit any `log_lik` closely."""

# Random effects
FEWEST_UNITS = 5
"""With fewer units than this, a parameter that is as long may be so by chance."""
LOCAL_SHARE = 0.25
"""A group's effect moves at most this share of the units; a coefficient or a spline moves more."""
FEWEST_PEOPLE = 30
"""With a fixed prior, fewer levels are categories, whose effects are wanted one by one."""
POPULATION_SPREAD = 0.5
"""A population's effects have all of its variance. Fixed ones have far less than their prior's."""
ELEMENTS_TRIED = 7
"""Elements of a parameter that are perturbed: enough for a median, at one evaluation each."""
PERTURBATION = 0.01
"""An unconstrained step that is far above rounding error, and unlikely to leave the support."""
MOST_HYPERPARAMETERS = 50
"""Effects with more stay centred: straightening their funnel would cost more than a gradient."""

# Groups
FEWEST_GROUPS = 8
"""Fewer levels show too little of their own variance, so the model's is kept for them."""
NEARLY_NESTED = 0.5
"""Two effects are nested if together they leave this share of the coarser one's groups."""
MOST_EFFECTS_IN_A_TERM = 32
"""A term of more elements of one parameter ties them together, as a Gaussian process does."""
SPARSITY_POINTS = 2
"""A branch may hide a dependence at one point. Each further point costs as much again."""

# Programs that standardise their data
FEWEST_ROWS = 3
"""The test for interaction pairs the first row with the last, and with one between them."""
INTERACTION_POINTS = 3
"""Parameter values for that test. Two would show a dependence; the third guards against chance."""
INTERACTION_TOLERANCE = 1e-11
"""A second difference of log densities that is truly zero is below this share of their size."""

# Bounds
AT_THE_BOUND = 700.0
"""An unconstrained value that maps next to the bound. At 0 itself, a `multiplier` would refuse."""
NEGLIGIBLE = 1e-250
"""What is left of exp(−700), times the width between any two bounds, is below this."""

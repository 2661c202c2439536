"""The numbers that steer and judge an update."""

FEWEST_DRAWS = 100  # With fewer, Pareto k is held to a limit of ½ and has 20 draws to rest on.
LARGE_ERROR = 0.3  # posterior sds; a mean that is off by this makes a 90% interval cover 88½%.
# The bound on a mean's error is this many Monte Carlo errors, plus this many times the leading
# terms of its bias. Those were up to a quarter short in the chains of benchmarks/update_errors.py.
NOISE_MARGIN, EDGEWORTH_MARGIN = 3, 2
EDGEWORTH_REACH = 3  # sds; beyond it a few draws in a long tail would decide a fourth power's mean.

# `auto` keeps importance weights while they are worth these shares of the draws. With the old data
# it can move the draws instead, so it asks for more. Without them, it compares errors with the
# parametric prior down to the last share.
ESS_SHARE_WITH_DATA, ESS_SHARE_WITHOUT_DATA, ESS_SHARE_TO_COMPARE = 1 / 2, 1 / 4, 1 / 16
# A saved `lp__` stands in for the old density if its rounding error is below this, and below this
# share of the spread of the log ratios. It then moves no weight by more than 2%.
LP_ERROR, LP_ERROR_SHARE = 0.02, 0.1
# `auto` first weighs this many of the old draws, the fewest on which Pareto k may reach 0.6. It
# weighs the rest if those promise this share of what it needs.
PROBED_DRAWS, PROMISE = 320, 0.8
NEWTON_ITERATIONS = 8  # From the old draws, a posterior that is near normal takes three or four.
OUTLYING_DRAWS = 12  # The old draws that lie furthest apart are tried for other modes.

# The parametric prior -----------------------------------------------------------------------------
MOST_SHARED = 1000  # coordinates; a saved prior holds five d × d matrices for each step.
DRAWS_PER_COORDINATE = 5  # With fewer, the inverse of the covariance is biased by over a quarter.
DRAWS_PER_CONTROL = 20  # Each control variate adds 1 / draws to the variance, so at most 5% in all.
ERROR_BATCHES = 40  # Batch means then give each Monte Carlo error to about a tenth.
# Control variates are dropped if they move a moment by this many Monte Carlo errors, or shrink a
# variance below this share: Stein's identity does not hold for that density.
CONTROL_ERRORS, LEAST_CONTROLLED_VARIANCE = 5, 0.1
KURTOSIS_ERRORS = 3  # A fourth power magnifies noise so much that only a clear kurtosis is kept.
POOR_FIT = 0.05  # A gap between distribution functions that is as large as an interval's tail.
SAME_MOMENTS = 0.3  # Remembered moments that miss the draws' by more sds are of other coordinates.
# A skewness past this moves the end of a 90% interval by 0.1 sd, so it is transformed away. A t
# with these degrees of freedom covers what results, in up to so many coordinates.
CLEAR_SKEWNESS, COVERING_DF, MOST_TRANSFORMED = 0.35, 4.0, 30

# Repeated rows and groups -------------------------------------------------------------------------
BEYOND_CHANCE = 14  # Fresh rows match the old that well with probability e⁻¹⁴, one in a million.
ALIKE_EFFECTS = 3.7  # The effects of other groups correlate by as many SEs one time in 10,000.
SAME_OUTCOMES = 0.97  # of their surprisal; a file that is sent again may have a few corrections.

# The surrogate of the old likelihood --------------------------------------------------------------
HELD_OUT_EVERY = 10  # One draw in this many judges the fit.
FEWEST_POINTS_PER_TERM = 1.4  # With fewer, noise in the coefficients doubles what they leave out.
MOST_HIGHER_TERMS = 1200  # beyond the quadratic; fitting more takes as long as sampling does.
ROUGHEST_SURROGATE = 1.0  # Past this error, `lp__` is not a function of these parameters alone.
SURROGATE_MARGIN = 3  # on that error, since what is left out may all concern one parameter
ROUGHEST_LP = 0.025  # A quarter of what a later check of `data` lets an update's `lp__` stray.
NO_CORRECTION = 0.01  # Log weights with this sd cost more in resampling noise than they mend.
# Weights that are worth less than this share are made up for by more draws, at most so many times.
EVEN_WEIGHTS, MOST_SURPLUS = 0.8, 5
# Stein's identities are tested on this many draws. A quadratic misses them by less than the slack.
STEIN_DRAWS, STEIN_SLACK = 1000, 0.2

# Leave-future-out ---------------------------------------------------------------------------------
# Forecasts are computed in windows that double, since those after a refit would be wasted.
FIRST_WINDOW, LONGEST_WINDOW = 32, 1024
# The Monte Carlo error of the ELPD is reported past 1, the least difference that anyone would heed,
# or past this much for each forecast, added in squares.
ERROR_OF_A_FORECAST = 0.05

# Power-scaling ------------------------------------------------------------------------------------
SENSITIVE = 0.1  # Doubling the power then moves a mean by 0.07 sd, or an sd by 7%.
NEARBY_POWERS = (0.8, 1.25)  # where Pareto k says whether the slopes hold
CONFLICT = 2.5  # times the usual pull of a prior that agrees with the data; 1% pass it by chance.

"""The numbers that steer and judge an update."""

FEWEST_DRAWS = 100  # With fewer, Pareto k is held to a limit of ½ and has 20 draws to rest on.
LARGE_ERROR = 0.25  # posterior sds; a mean that is off by more makes a 90% interval cover 89%.

# `auto` keeps importance weights while they are worth these shares of the draws. With the old data
# it can move the draws instead, so it asks for more. Without them, it compares errors with the
# parametric prior down to the last share.
ESS_SHARE_WITH_DATA, ESS_SHARE_WITHOUT_DATA, ESS_SHARE_TO_COMPARE = 1 / 2, 1 / 4, 1 / 16
# A saved `lp__` stands in for the old density if its rounding error is below this, and below this
# share of the spread of the log ratios. It then moves no weight by more than 2%.
LP_ERROR, LP_ERROR_SHARE = 0.02, 0.1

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
